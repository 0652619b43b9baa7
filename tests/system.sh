#!/bin/bash
# Tests mcpman behind real Apache and nginx, against real WordPress and the official clients. Run it as root on Debian.
#
#   tests/system.sh [--schemas=DIRECTORY] [PYTEST ARGUMENTS]
#
# --schemas names a directory of MCP JSON Schemas (REVISION.json), and enables validation of responses against them.
# WordPress is that of Debian's next release. MCPMAN_TEST_WORDPRESS=/usr/share/wordpress selects the installed one.
# Missing Debian packages are installed. Other files go to target/, node_modules/ or a temporary sandbox.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/system/install.sh
. tests/system/install.sh

((EUID == 0)) || exit_with_error "run this as root: it installs packages and creates namespaces"
command -v cargo >/dev/null || exit_with_error "cargo is not on root's PATH; try: sudo -E env \"PATH=\$PATH\" $0"

install_debian apache2 ca-certificates chromium curl iproute2 libssl-dev mariadb-server nginx openssl php-cli php-fpm \
    php-gd php-mysql pkg-config postgresql procps redis-server sudo systemd wordpress
use_python target/system/venv tests/system/requirements.txt
use_node target/system/node tests/system/clients
use_node target/system/node tests/system/wordpress/validator
unpack_wordpress target/system/wordpress
export MCPMAN_TEST_WORDPRESS=${MCPMAN_TEST_WORDPRESS:-$PWD/target/system/wordpress/usr/share/wordpress}
use_gitea target/system/gitea
cargo build --locked --bins --examples --target-dir target
# The sandbox has no network, and builds this client only for the tests that use it.
cargo fetch --locked --manifest-path tests/system/clients/rmcp/Cargo.toml

exec unshare --mount --net --ipc --pid --fork --kill-child --mount-proc \
    tests/system/sandbox.sh pytest --rootdir=. -c tests/system/pytest.ini "$@"
