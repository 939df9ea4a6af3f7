#!/bin/sh
# Unpacks Debian's AArch64 builds of the tokenizers' libraries under FOLDER. It needs no root, and installs nothing.
set -eu
mkdir -p "$1/apt/lists/partial"
cd "$1"
[ ! -d usr ] || exit 0
set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
    -o Dir::State::lists="$PWD/apt/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$PWD/apt"
apt-get "$@" update
(cd apt && apt-get "$@" download libutf8proc-dev libpcre2-dev)
for package in apt/*.deb; do dpkg-deb -x "$package" apt/unpacked; done
mv apt/unpacked/usr usr
rm -r apt
