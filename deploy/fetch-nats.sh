#!/bin/sh
# Put a build of nats-server at DEST, without installing a service.
# usage: fetch-nats.sh newest|2.10|oldest DEST
# On Debian those come from its testing suite, from Debian 13 and from Debian 12. Where that cannot
# be had, each is the system's own.
set -eu
case $1 in
newest) suite=forky ;;
2.10) suite=trixie ;;
oldest) suite=bookworm ;;
*) echo "usage: $0 newest|2.10|oldest DEST" >&2 && exit 2 ;;
esac
dest=$2
mkdir -p "$(dirname "$dest")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Its arguments are options of apt. Private package lists need no root, and leave the system's alone.
unpack() {
    mkdir -p "$work/lists/partial" "$work/cache"
    set -- -qq -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work/cache" \
        -o "APT::Sandbox::User=$(id -un)" "$@"
    apt-get "$@" update || echo "Some package lists could not be read; trying the rest." >&2
    (cd "$work" && apt-get "$@" download nats-server && dpkg -x nats-server_*.deb unpacked) &&
        cp "$(find "$work/unpacked/usr" -type f -path '*bin/nats-server')" "$dest"
}

unpack_from_suite() {
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' |
        grep '/debian/$' | head -n 1)
    [ -n "$mirror" ] && echo "deb $mirror $suite main" >"$work/sources.list" &&
        unpack -o "Dir::Etc::sourcelist=$work/sources.list" -o Dir::Etc::sourceparts=/dev/null
}

if command -v apt-get >/dev/null && unpack_from_suite; then
    :
elif command -v nats-server >/dev/null; then
    ln -sf "$(command -v nats-server)" "$dest"
elif command -v apt-get >/dev/null; then
    unpack
elif command -v brew >/dev/null; then
    brew install nats-server
    ln -sf "$(brew --prefix)/bin/nats-server" "$dest"
else
    echo "Install nats-server and put it on PATH: https://nats.io/download/" >&2
    exit 1
fi
"$dest" --version
