# shellcheck shell=sh
# Sourced by mkinitramfs. It asks ldd for each program's libraries and takes a refusal for "none",
# which would give an image that cannot boot. Our ldd reports that, and the build fails instead.
if [ -d /sys/fs/bpf/binauth ]; then
    # The kernel is handed kdump's image, so that needs a record. mkinitramfs has no hook at its end,
    # so a second run of it does the work.
    # shellcheck disable=SC2154 # mkinitramfs sets outfile.
    case $BINAUTH_MKINITRAMFS:$outfile in
    :/var/lib/kdump/*)
        BINAUTH_MKINITRAMFS=$$ xargs --null --arg-file=/proc/$$/cmdline env || exit
        /usr/bin/binauth hook kdump -- "$outfile"
        exit 0
        ;;
    esac
    export PATH="/usr/libexec/binauth/initramfs:$PATH" BINAUTH_MKINITRAMFS=$$
    trap 'cat "$DESTDIR/.binauth" >&2; exit 1' USR1
fi
