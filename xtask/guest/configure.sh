#!/bin/sh
# Turns a fresh Debian tree into a guest. Runs inside the tree.

echo guest >/etc/hostname
echo '127.0.0.1 localhost guest' >/etc/hosts
: >/etc/resolv.conf
systemd-machine-id-setup
mkdir /share
cat >/etc/fstab <<EOF
/dev/vda / ext4 defaults 0 0
share /share 9p trans=virtio,version=9p2000.L,msize=512000 0 0
EOF

useradd --create-home --shell /bin/bash --uid 1000 user

cat >/etc/systemd/system/job.service <<EOF
[Unit]
Description=The script that the host left in /share/job
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff

[Service]
ExecStart=/bin/sh /etc/run-job.sh
Environment=HOME=/root LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive
WorkingDirectory=/root
IgnoreSIGPIPE=no
TimeoutStopSec=5

[Install]
WantedBy=multi-user.target
EOF
systemctl enable job.service

# An emulated guest on a busy host is slow, not broken.
mkdir -p /etc/systemd/system.conf.d
cat >/etc/systemd/system.conf.d/patience.conf <<EOF
[Manager]
DefaultTimeoutStartSec=15min
DefaultDeviceTimeoutSec=15min
EOF

# Nothing runs unless a test starts it.
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer \
    e2scrub_all.timer e2scrub_reap.service fstrim.timer
for service in containerd fapolicyd podman podman-auto-update podman-restart prometheus; do
    if [ -e "/lib/systemd/system/$service.service" ]; then
        systemctl disable "$service.service"
    fi
done
