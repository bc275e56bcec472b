#!/bin/sh
# Fills root.img with the Debian suite $1 and the packages in $2. Runs as root, beside the other
# scripts. For another architecture, $3, it only unpacks them, and a guest then runs /finish.sh.
# shellcheck disable=SC2016 # mmdebstrap expands $1 in its hooks.
set -eu
trap 'rm -rf --one-file-system tree' EXIT
if [ $# = 2 ]; then
    mmdebstrap --variant=apt --include="$2" \
        --customize-hook='upload run-job.sh /etc/run-job.sh' \
        --customize-hook='chroot "$1" sh -euc "$(cat configure.sh)"' \
        "$1" tree - <sources.list
else
    mmdebstrap --variant=extract --architectures="$3" --include="?essential" --include="apt,$2" \
        --skip=check/qemu,essential/unlink,cleanup/apt/cache \
        --setup-hook='for d in bin sbin lib; do mkdir -p "$1/usr/$d"; ln -s "usr/$d" "$1/$d"; done' \
        "$1" tree - <sources.list
    cp run-job.sh tree/etc
    cp configure.sh tree
    install finish.sh tree
fi
mke2fs -q -t ext4 -d tree root.img
