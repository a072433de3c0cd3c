# shellcheck shell=bash
# What every script starts with: build out of tree, stage a private PostgreSQL, clean up.
set -euo pipefail
umask 022

TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
PG_CONFIG=${PG_CONFIG:-pg_config}
JOBS=${JOBS:-$(nproc)}
# The distribution's Python, since its packages are the ones installed.
export PYTHON=/usr/bin/python3
export PYTHONPATH=$TOP/test:$TOP PYTHONPYCACHEPREFIX=$TOP/build/pycache
# The task's own `make` must not leak into the build's.
unset MAKEFLAGS MAKELEVEL MFLAGS

say() { echo "== $*" >&2; }

control_version() { sed -n "s/^default_version = '\(.*\)'/\1/p"; }

die() {
    echo "error: $*" >&2
    exit 1
}

# shellcheck source=scripts/lib/packages.sh
source "$TOP/scripts/lib/packages.sh"

# build [TARGET or VARIABLE=VALUE]...: runs make in build/$BUILD_NAME, with $BUILD_FLAGS added to the
# compiler's, and sets BUILD to that folder.
build() {
    BUILD=$TOP/build/${BUILD_NAME:-pg$PG_MAJOR}
    mkdir -p "$BUILD"
    # A relative path, because make cannot handle a space in the checkout's.
    flock "$BUILD" nice -n "${BUILD_NICENESS:-0}" make -s -j"$JOBS" -C "$BUILD" -f ../../Makefile \
        PG_CONFIG="$PG_CONFIG" PG_CXXFLAGS="${BUILD_FLAGS:-}" "$@" >&2
}

# Stops every server under the temporary folder, whatever became of the program that started it.
clean_up() {
    local file pid
    trap '' INT TERM HUP
    while read -r file; do
        pid=$(head -1 "$file" 2>/dev/null) || continue
        if [[ $(readlink "/proc/$pid/cwd") == "${file%/*}" ]] && kill -QUIT "$pid"; then
            timeout 10 tail -s 0.05 --pid="$pid" -f /dev/null || true
        fi
    done < <(find "$WEBHOOKS_TMP" -name postmaster.pid)
    rm -rf "$WEBHOOKS_TMP"
}

# Sets WEBHOOKS_TMP to a folder that is removed on exit. The server's user can enter it even if the
# checkout is closed to that user.
need_tmp() {
    [[ -z ${OWNS_TMP:-} ]] || return 0
    OWNS_TMP=1
    WEBHOOKS_TMP=$(realpath "$(mktemp -d /tmp/webhooks.XXXXXX)")
    export WEBHOOKS_TMP
    trap clean_up EXIT
    trap 'exit 130' INT
    trap 'exit 143' TERM HUP
    chmod 755 "$WEBHOOKS_TMP"
}

# Builds, installs into a private copy of PostgreSQL, and sets WEBHOOKS_BINDIR to its programs.
stage() {
    need_tmp
    say "Building for PostgreSQL $PG_MAJOR"
    WEBHOOKS_BINDIR=$("$TOP/scripts/lib/copy-postgres" "$WEBHOOKS_TMP/root")
    export WEBHOOKS_BINDIR
    build all
    build install DESTDIR="$WEBHOOKS_TMP/root"
    export WEBHOOKS_BUILD=$BUILD
}

# Adds the HTTP server to what `stage` has installed.
stage_server() {
    need_packages "${SERVER_PACKAGES[@]}"
    need_node
    build install-server DESTDIR="$WEBHOOKS_TMP/root"
}

# The commit of version 0.1.0.
export LAST_RELEASE=c7375b3

# check_out COMMIT: prints a folder with that commit's files. It stays under build/, so it is compiled only once.
check_out() {
    local commit folder
    commit=$(git -C "$TOP" rev-parse --short --verify -q "$1^{commit}") || die "this checkout lacks the commit $1"
    folder=$TOP/build/commits/$commit
    if [[ ! -e $folder/.complete ]]; then
        mkdir -p "$folder"
        git -C "$TOP" archive "$commit" | tar -C "$folder" -x && touch "$folder/.complete"
    fi
    echo "$folder"
}

# sources PATTERN...: the project's files with such names, relative to its top.
sources() {
    local pattern
    for pattern; do
        (cd "$TOP" && find . \( -name build -o -name portal_build -o -name node_modules -o -name .git \) -prune -o \
            -type f -name "$pattern" -printf '%P\n' | sort)
    done
}
