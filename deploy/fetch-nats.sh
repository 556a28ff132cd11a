#!/bin/sh
# Put the system's own build of nats-server at DEST, without installing a service.
# usage: fetch-nats.sh [--for-cluster | --newest] DEST
# --for-cluster gives 2.10.27 or newer: the one on PATH if it will do, else Debian 13's.
# --newest gives the one in Debian's testing suite.
set -eu
suite=
if [ "$1" = --for-cluster ]; then
    suite=trixie
    shift
elif [ "$1" = --newest ]; then
    suite=forky
    shift
fi
dest=$1
mkdir -p "$(dirname "$dest")"

new_enough() {
    version=$(nats-server --version 2>/dev/null | sed 's/.*v//')
    oldest=$(printf '%s\n' 2.10.27 "$version" | sort -V | head -n 1)
    [ "$oldest" = 2.10.27 ]
}

if [ "$suite" = trixie ] && new_enough; then
    ln -sf "$(command -v nats-server)" "$dest"
elif command -v apt-get >/dev/null; then
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work/lists/partial" "$work/cache"
    # Private package lists need no root and leave the system's untouched.
    set -- -qq -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work/cache" \
        -o "APT::Sandbox::User=$(id -un)"
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' |
        grep '/debian/$' | head -n 1)
    if [ -n "$suite" ] && [ -n "$mirror" ]; then
        echo "deb $mirror $suite main" >"$work/sources.list"
        set -- "$@" -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=/dev/null
    fi
    apt-get "$@" update || echo "Some package lists could not be read; trying the rest." >&2
    (cd "$work" && apt-get "$@" download nats-server && dpkg -x nats-server_*.deb unpacked)
    cp "$(find "$work/unpacked/usr" -type f -path '*bin/nats-server')" "$dest"
elif command -v brew >/dev/null; then
    brew install nats-server
    ln -sf "$(brew --prefix)/bin/nats-server" "$dest"
else
    echo "Install nats-server and put it on PATH: https://nats.io/download/" >&2
    exit 1
fi
"$dest" --version
