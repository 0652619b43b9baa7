#!/bin/bash
# Builds the .deb, and tests it in fresh systemd containers. Requires root on Debian.
#
#   [PROFILE=dev] tests/package.sh [PYTEST ARGUMENTS]
#
# The containers run inside the sandbox of tests/system.sh, whose WordPress they use. Their image is cached in target/.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/system/install.sh
. tests/system/install.sh

((EUID == 0)) || exit_with_error "run this as root: it installs packages and boots containers"
install_debian debootstrap dpkg-dev git lintian systemd-container
command -v cargo-deb >/dev/null || cargo install --quiet --locked --debug cargo-deb@3.8.0

image=target/package/image
if [[ ! -e $image.done ]]; then
    rm -rf "$image"
    mkdir -p "$image"
    # shellcheck source=/dev/null
    debootstrap --variant=minbase --include=apache2,ca-certificates,curl,dbus,man-db,php-fpm,sudo,systemd-sysv \
        "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$image" >/dev/null
    touch "$image.done"
fi

# The upgrade test starts from this release. PREVIOUS_BINARY names a build of it, to save compiling one.
previous_commit=47f5cf1 previous_tree=target/package/previous
if [[ ! -e $previous_tree.deb ]]; then
    mkdir -p "$previous_tree/target/debug"
    git archive "$previous_commit" | tar -x -C "$previous_tree"
    (
        cd "$previous_tree"
        if [[ -v PREVIOUS_BINARY ]]; then cp "$PREVIOUS_BINARY" target/debug/mcpman; else cargo build --locked; fi
        target/debug/mcpman manuals target/manuals
        cargo deb --no-build --profile dev --fast --output ../previous.deb
    )
fi

systemd/debian/build --deb-revision 2 --fast --output target/package/upgrade.deb
systemd/debian/build --fast
tests/system.sh tests/system/packaged.py tests/system/packaged_setup.py "$@"

install_root=$(mktemp -d)
trap 'rm -rf "$install_root"' EXIT
# install_and_run_demo SOURCE...
install_and_run_demo() {
    cargo install --quiet --locked --debug --force --target-dir target --root "$install_root" "$@"
    (cd "$install_root" && bin/mcpman demo --once >/dev/null)
    echo "cargo install $*: the demo runs"
}
install_and_run_demo --path .
install_and_run_demo --git "file://$PWD" mcpman
