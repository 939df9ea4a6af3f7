#!/bin/sh
# Installs the Debian or Ubuntu packages of the named groups that are missing. The groups are the cases below.
set -eu

packages() {
    case $1 in
    build) echo gcc libc6-dev cmake ninja-build pkg-config ca-certificates libjansson-dev libutf8proc-dev \
        libpcre2-dev libcsv-dev libjpeg-dev libpng-dev libzip-dev libcurl4-openssl-dev libssl-dev libsqlite3-dev \
        librandom123-dev libxxhash-dev libisal-dev liblbfgs-dev libhpdf-dev libprotobuf-c-dev protobuf-c-compiler ;;
    test) echo clang-tidy libcmocka-dev libsimde-dev libopenmpi-dev openmpi-bin g++ jq chromium \
        poppler-utils fonts-liberation xz-utils
        [ "$(uname -m)" != x86_64 ] || echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user ;;
    board) echo gcc libc6-dev cmake ninja-build libxxhash-dev librandom123-dev ;;
    text) echo libutf8proc-dev libpcre2-dev ;;
    clang) echo clang ;;
    musl) echo musl-tools ;;
    aarch64) echo qemu-user
        [ "$(uname -m)" = aarch64 ] || echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross ;;
    python) echo python3-venv ;;
    reproduce) echo jq ;;
    fuzz) echo clang libclang-rt-dev ;;
    esac
}

wanted=$(for group; do packages "$group"; done)
if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. If the build fails, install your system's versions of:" $wanted >&2
    exit 0
fi
# By what they provide too, so that libjpeg62-turbo-dev stands for libjpeg-dev.
have=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | sed -n 's/^installed//p' | tr ',\n' '  ')
missing=$(for package in $wanted; do case "$have " in *" $package "*) ;; *) echo "$package" ;; esac; done)
[ -n "$missing" ] || exit 0

echo "Installing" $missing >&2
sudo=$([ "$(id -u)" = 0 ] || echo sudo)
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
