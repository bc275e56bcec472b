#!/bin/sh
# Fills root.img with the Debian suite $1 and the packages in $2. Runs as root, beside the other scripts.
set -eu
trap 'rm -rf --one-file-system tree' EXIT
# shellcheck disable=SC2016 # mmdebstrap expands $1 in its hooks.
mmdebstrap --variant=apt --include="$2" \
    --customize-hook='upload run-job.sh /etc/run-job.sh' \
    --customize-hook='chroot "$1" sh -euc "$(cat configure.sh)"' \
    "$1" tree - <sources.list
mke2fs -q -t ext4 -d tree root.img
