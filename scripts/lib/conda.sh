# shellcheck shell=bash
# Programs of other versions than the packaged ones.

# Outside the checkout, which the server's user may be unable to enter.
if ((EUID == 0)); then cache=/var/cache; else cache=${XDG_CACHE_HOME:-$HOME/.cache}; fi
ENVIRONMENTS=${WEBHOOKS_ENVIRONMENTS:-$cache/webhooks-matrix}

# conda_env PREFIX PACKAGE...: installs the packages there from conda-forge alone, unless that is done.
conda_env() {
    [[ ! -e $1/.complete ]] || return 0
    command -v micromamba >/dev/null || die "$2 comes from conda-forge, which needs micromamba on the PATH"
    say "Installing $2 in $1"
    micromamba create -y -q -p "$1" --override-channels -c conda-forge "${@:2}" >&2 && touch "$1/.complete"
}

# Points the build at PostgreSQL $1 from conda-forge.
use_conda() {
    local prefix=$ENVIRONMENTS/pg$1
    conda_env "$prefix" "postgresql=$1" libcurl c-ares libevent libidn2 libseccomp openssl pkg-config zlib || return
    export PG_CONFIG=$prefix/bin/pg_config PKG_CONFIG=$prefix/bin/pkg-config BUILD_NAME=conda$1
}

# Points the build at PostgreSQL $1: the packaged one if $2 names that version, or else conda-forge's.
use_major() {
    if [[ $1 == "$2" ]]; then
        export PG_CONFIG=/usr/lib/postgresql/$1/bin/pg_config
    else
        use_conda "$1"
    fi
}
