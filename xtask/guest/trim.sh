#!/bin/sh
# Drops the parts of a boot that no guest needs, since each process takes most of a second to
# emulate. Runs inside the tree.

systemctl mask modprobe@.service dev-hugepages.mount dev-mqueue.mount getty-static.service \
    getty@tty1.service sys-fs-fuse-connections.mount sys-kernel-config.mount \
    sys-kernel-debug.mount systemd-journal-catalog-update.service systemd-random-seed.service \
    systemd-udev-load-credentials.service

mkdir -p /etc/systemd/system-generators /etc/systemd/system/systemd-udev-trigger.service.d
for generator in cryptsetup gpt-auto hibernate-resume integritysetup rc-local run ssh \
    system-update sysv veritysetup; do
    ln -s /dev/null "/etc/systemd/system-generators/systemd-$generator-generator"
done

cat >/etc/systemd/system/systemd-udev-trigger.service.d/few.conf <<EOF
[Service]
ExecStart=
ExecStart=udevadm trigger --action=add -y vd* -y nvme* -y tpm* -y ttyS0 -y ttyAMA0
EOF
