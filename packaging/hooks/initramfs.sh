# shellcheck shell=sh
# Sourced by mkinitramfs. It asks ldd for each program's libraries and takes a refusal for "none",
# which would give an image that cannot boot. Our ldd reports that, and the build fails instead.
if [ -d /sys/fs/bpf/binauth ]; then
    export PATH="/usr/libexec/binauth/initramfs:$PATH" BINAUTH_MKINITRAMFS=$$
    trap 'cat "$DESTDIR/.binauth" >&2; exit 1' USR1
fi
