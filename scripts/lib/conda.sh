# shellcheck shell=bash
# Servers of other versions than the packaged one.

# Outside the checkout, which the server's user may be unable to enter.
if ((EUID == 0)); then cache=/var/cache; else cache=${XDG_CACHE_HOME:-$HOME/.cache}; fi
ENVIRONMENTS=${WEBHOOKS_ENVIRONMENTS:-$cache/webhooks-matrix}

# Points the build at PostgreSQL $1 from conda-forge.
use_conda() {
    local prefix=$ENVIRONMENTS/pg$1
    if [[ ! -e $prefix/.complete ]]; then
        command -v micromamba >/dev/null ||
            die "PostgreSQL $1 comes from conda-forge, which needs micromamba on the PATH"
        say "Installing PostgreSQL $1 in $prefix"
        micromamba create -y -q -p "$prefix" --override-channels -c conda-forge "postgresql=$1" libcurl \
            c-ares libevent libidn2 libseccomp openssl pkg-config zlib >&2 || return
        touch "$prefix/.complete"
    fi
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
