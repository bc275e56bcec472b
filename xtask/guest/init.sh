#!/busybox sh
# shellcheck shell=dash disable=SC2154 # The kernel's command line sets the variables.
# The initramfs: loads its modules and starts systemd on a read-only root, as Debian's does.
set -e
/busybox mkdir -p /dev /root /sys
/busybox mount -t devtmpfs dev /dev
/busybox mount -t sysfs sys /sys
for module in /*.ko; do
    [ -e "$module" ] || continue
    # Drivers for CPU features that the guest lacks decline to load.
    /busybox insmod "$module" || true
done

# Takes a device or the number of an NVMe namespace, whose device differs from boot to boot.
device_of() {
    case $1 in
    /*) echo "$1" ;;
    *) /busybox grep -lsx "$1" /sys/block/nvme0n*/nsid | /busybox sed 's|/sys/block|/dev|; s|/nsid||' ;;
    esac
}

mount_disk() {
    until device=$(device_of "$1") && [ -b "$device" ]; do /busybox sleep 0.1; done
    shift
    /busybox mount -t ext4 "$device" "$@"
}
mount_disk "$root_disk" /root -o ro
# For a kernel without 9p. systemd leaves alone what is already mounted.
if [ -n "$share_disk" ]; then
    mount_disk "$share_disk" /root/share
fi
/busybox umount /dev /sys
exec /busybox switch_root /root "${first_program:-/sbin/init}"
