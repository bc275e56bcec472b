#!/bin/sh
# Fills root.img with Debian 12 and the packages in $1. Runs as root, beside the other scripts.
set -eu
trap 'rm -rf --one-file-system tree' EXIT
# shellcheck disable=SC2016 # mmdebstrap expands $1 in its hooks.
mmdebstrap --variant=apt --include="$1" \
    --customize-hook='upload run-job.sh /etc/run-job.sh' \
    --customize-hook='chroot "$1" sh -euc "$(cat configure.sh)"' \
    bookworm tree
mke2fs -q -t ext4 -d tree root.img
