#!/busybox sh
# shellcheck shell=dash
# The initramfs: loads its modules and starts systemd on a read-only root, as Debian's does.
set -e
/busybox mkdir -p /dev /root
/busybox mount -t devtmpfs dev /dev
for module in /*.ko; do
    # Drivers for CPU features that the guest lacks decline to load.
    /busybox insmod "$module" || true
done
/busybox mount -t ext4 -o ro /dev/vda /root
# Set on the command line of a kernel that lacks 9p, which fstab names.
if [ -n "${share_type-}" ]; then
    /busybox mount -t "$share_type" share /root/share
fi
/busybox umount /dev
exec /busybox switch_root /root /sbin/init
