# shellcheck shell=bash disable=SC2034
# Installs missing Debian or Ubuntu packages, and creates or starts no cluster or service.

BUILD_PACKAGES=(g++ make pkg-config libcurl4-openssl-dev libc-ares-dev libevent-dev libidn2-dev
    libseccomp-dev libssl-dev libkrb5-dev ca-certificates)
HARNESS_PACKAGES=(python3 python3-cryptography python3-dnslib python3-psutil python3-psycopg)
SERVER_PACKAGES=(libboost-dev libpq-dev)
UNIT_PACKAGES=(libgtest-dev libgmock-dev)
PYTEST_PACKAGES=(python3-pytest python3-pytest-xdist)
E2E_PACKAGES=(ccache dpkg-dev git openssl unzip pgbouncer prometheus prometheus-sql-exporter tinyproxy-bin
    libfaketime python3-jsonschema python3-yaml)
LINT_PACKAGES=(clang-format clang-tidy flake8 mypy shellcheck "${SERVER_PACKAGES[@]}")

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || die "installing packages needs root or sudo"
        sudo "$@"
    fi
}

apt_update() {
    [[ -n ${APT_UPDATED:-} ]] || as_root apt-get update -qq >&2
    APT_UPDATED=1
}

# need_packages NAME...
need_packages() {
    local name missing=()
    if ! command -v dpkg-query >/dev/null; then
        say "Not Debian or Ubuntu: assuming the equivalents of $* are installed"
        return
    fi
    for name; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] || missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    apt_update
    as_root "$TOP/scripts/lib/apt-install" "${missing[@]}" >&2 </dev/null
}

# The major version of the newest packaged server that is installed, or else the distribution's default.
packaged_major() {
    local major
    major=$(compgen -G '/usr/lib/postgresql/*/bin/postgres' | cut -d/ -f5 | sort -n | tail -1) || true
    if [[ -z $major ]]; then
        apt_update
        major=$(apt-cache depends postgresql | sed -n 's/^ *Depends: postgresql-\([0-9]*\)$/\1/p')
    fi
    echo "$major"
}

# Installs what a build needs, and sets PG_CONFIG to a full path and PG_MAJOR. Extra arguments are
# installed in the same go.
need_postgres() {
    local bindir
    bindir=$("$PG_CONFIG" --bindir 2>/dev/null) || [[ $PG_CONFIG == pg_config ]] ||
        die "PG_CONFIG=$PG_CONFIG does not run"
    if [[ $PG_CONFIG == pg_config && ($bindir == /usr/lib/postgresql/* || ! -x $bindir/postgres) ]]; then
        bindir=/usr/lib/postgresql/$(packaged_major)/bin
    fi
    if [[ $bindir == /usr/lib/postgresql/* ]]; then
        PG_MAJOR=$(cut -d/ -f5 <<<"$bindir")
        set -- "postgresql-$PG_MAJOR" "postgresql-server-dev-$PG_MAJOR" "$@"
    else
        PG_MAJOR=$("$bindir/pg_config" --version | sed 's/^PostgreSQL \([0-9]*\).*/\1/')
    fi
    ((PG_MAJOR >= 15)) ||
        die "PostgreSQL 15 or later is needed, not $PG_MAJOR: install one and set PG_CONFIG to its pg_config"
    need_packages "${BUILD_PACKAGES[@]}" "$@"
    export PG_CONFIG=$bindir/pg_config
}

# need_extension pgtap|plpgsql-check|repack: the package for the server in use, or else for the packaged one.
need_extension() {
    local major=$PG_MAJOR
    [[ $PG_CONFIG == /usr/lib/postgresql/* ]] || major=$(packaged_major)
    need_packages "postgresql-$major-$1"
}

# pg_repack is built for one server, so the tests leave it out on any but a packaged one.
need_repack() {
    [[ $PG_CONFIG != /usr/lib/postgresql/* ]] || need_extension repack
}

need_node() {
    command -v node >/dev/null || need_packages nodejs
    command -v npm >/dev/null || need_packages npm
}

need_browser() {
    command -v chromium >/dev/null || command -v chromium-browser >/dev/null || need_packages chromium
    need_node_modules "$TOP/test/browser"
}

# need_node_modules DIR: installs what DIR/package-lock.json lists, unless that is done.
need_node_modules() {
    need_node
    cmp -s "$1/package-lock.json" "$1/node_modules/.installed" && return
    say "Installing npm packages in ${1#"$TOP"/}"
    (cd "$1" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error >&2 &&
        cp package-lock.json node_modules/.installed)
}
