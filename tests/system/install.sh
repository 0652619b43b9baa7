# shellcheck shell=bash
# Functions that install the tools for the tests and CI. Each is idempotent.

exit_with_error() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# install_debian PACKAGE...
install_debian() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}"
}

# use_python DIRECTORY REQUIREMENTS: puts a virtual environment on PATH.
use_python() {
    if ! cmp -s "$2" "$1/installed"; then
        install_debian python3-venv
        /usr/bin/python3 -m venv "$1"
        "$1/bin/pip" install --quiet --requirement "$2"
        cp "$2" "$1/installed"
    fi
    PATH=$PWD/$1/bin:$PATH
}

# use_node DIRECTORY PROJECT: puts Node 22 or later, and the commands of an npm project, on PATH.
use_node() {
    PATH=$PWD/$1/bin:$PWD/$2/node_modules/.bin:$PATH
    if ! node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' 2>/dev/null; then
        command -v micromamba >/dev/null || exit_with_error "neither Node 22 or later nor micromamba is on PATH"
        micromamba create --quiet --yes --prefix "$PWD/$1" --channel conda-forge nodejs=22
        hash -r
    fi
    if ! cmp -s "$2/package-lock.json" "$2/node_modules/installed"; then
        npm ci --prefix "$2" --ignore-scripts --no-audit --no-fund --loglevel=error
        cp "$2/package-lock.json" "$2/node_modules/installed"
    fi
}

# unpack_wordpress DIRECTORY: unpacks the WordPress of Debian's next release there, without installing it.
unpack_wordpress() {
    local directory=$PWD/$1 mirror package
    [[ -e $directory/unpacked ]] && return
    rm -rf "$directory"
    mkdir -p "$directory"/{lists/partial,packages}
    # shellcheck disable=SC2016 # apt expands this placeholder.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror forky main" >"$directory/sources.list"
    local options=(-qq -o "Dir::Etc::SourceList=$directory/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$directory/lists" -o "Dir::Cache=$directory" -o APT::Sandbox::User=root)
    apt-get "${options[@]}" update
    (cd "$directory/packages" && apt-get "${options[@]}" download wordpress wordpress-theme-twentytwentyfive \
        libjs-cropper libjs-jquery-ui libjs-lodash libjs-underscore libphp-phpmailer php-getid3)
    for package in "$directory"/packages/*.deb; do
        dpkg-deb -x "$package" "$directory"
    done
    rm -r "$directory"/{lists,packages}
    touch "$directory/unpacked"
}

# use_gitea DIRECTORY: puts Gitea on PATH, last, because its directory also has other versions of system commands.
use_gitea() {
    PATH=$PATH:$PWD/$1/bin
    command -v gitea >/dev/null && return
    command -v micromamba >/dev/null || exit_with_error "neither gitea nor micromamba is on PATH"
    micromamba create --quiet --yes --prefix "$PWD/$1" --channel conda-forge gitea=1.25
}
