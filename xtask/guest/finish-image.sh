#!/bin/sh
# The first and only process of a guest whose packages are unpacked but not installed. If it
# fails, the kernel panics.
set -eu
export PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive
mount -t proc proc /proc
mount -t devtmpfs dev /dev
mount -o remount,rw /dev/vda /

cd /var/cache/apt/archives
install() { dpkg --install --force-depends --force-unsafe-io "$@"; }
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
ln -s mawk /usr/bin/awk
# Other packages' scripts take these for granted.
install base-passwd_*.deb
install base-files_*.deb
install dpkg_*.deb libc6_*.deb
rm /usr/bin/awk
install mawk_*.deb debconf_*.deb
dpkg --unpack --force-depends --force-unsafe-io --skip-same-version ./*.deb
dpkg --configure --pending --force-unsafe-io
sh -eu /configure.sh

rm ./*.deb /usr/sbin/policy-rc.d /configure.sh /finish.sh
sync
echo 'The image is finished.'
exec systemctl poweroff --force --force
