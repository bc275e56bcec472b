#!/busybox sh
# shellcheck shell=dash disable=SC2154 # The kernel's command line sets the variables.
# The initramfs: loads its modules and starts systemd on a read-only root, as Debian's does.
set -e
/busybox mkdir -p /dev /root
/busybox mount -t devtmpfs dev /dev
for module in /*.ko; do
    [ -e "$module" ] || continue
    # Drivers for CPU features that the guest lacks decline to load.
    /busybox insmod "$module" || true
done

mount_disk() {
    until [ -b "$1" ]; do /busybox sleep 0.1; done
    /busybox mount -t ext4 "$@"
}
mount_disk "$root_disk" /root -o ro
# For a kernel without 9p. systemd leaves alone what is already mounted.
if [ -n "$share_disk" ]; then
    mount_disk "$share_disk" /root/share
fi
/busybox umount /dev
exec /busybox switch_root /root "${first_program:-/sbin/init}"
