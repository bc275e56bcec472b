# Packs the tree that `cargo xtask package` lays out, and gets the version and file list from it.
Name: binauth
Version: %{binauth_version}
Release: 1
Summary: Binary authentication: run only enrolled code
License: (MIT OR Apache-2.0) AND (MIT OR GPL-2.0-only) AND LGPL-2.1-or-later
Requires: systemd
AutoReqProv: no

%description
binauth lets a host run only the code that its administrator enrolled: the
right bytes, at the right place. BPF-LSM programs check every program and
library in the kernel, so enforcement holds whether or not the service runs.

Installing the package changes nothing until "binauth init" is run.

%install
cp -a "%{binauth_root}/." "%{buildroot}"

# dnf keeps plugins under its Python's version, which differs from host to host.
%define link_dnf_plugin \
for dnf in /usr/lib/python3*/*-packages/dnf; do \
    if [ -d "$dnf" ]; then \
        mkdir -p "$dnf-plugins" \
        ln -sf /usr/share/binauth/dnf-plugin.py "$dnf-plugins/binauth.py" \
    fi \
done

%post
%{link_dnf_plugin}
plugins=$(rpm --eval '%%{?__plugindir}')
if [ -n "$plugins" ]; then
    mkdir -p "$plugins"
    ln -sf /usr/libexec/binauth/rpm-plugin.so "$plugins/binauth.so"
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    if [ "$1" -gt 1 ]; then
        systemctl try-restart binauthd.service binauth-watch.service
    fi
fi

%triggerin -- python3-dnf
%{link_dnf_plugin}

%preun
set -e
# Enforcement outlives the service, so removal has to end it while binauthd is still here.
if [ "$1" -eq 0 ]; then
    if [ -d /run/systemd/system ]; then
        systemctl stop binauth-watch.service binauthd.service
    fi
    /usr/sbin/binauthd --detach
    systemctl --quiet disable binauth-watch.service binauthd.service
    rm -f /usr/lib/python3*/*-packages/dnf-plugins/binauth.py "$(rpm --eval '%%{?__plugindir}')/binauth.so"
fi

%postun
if [ "$1" -eq 0 ] && [ -d /run/systemd/system ]; then
    systemctl daemon-reload
fi

%files -f %{binauth_files}
%defattr(-, root, root)
%dir /etc/binauth
%dir /etc/binauth/conf.d
%dir /usr/libexec/binauth
%dir /usr/libexec/binauth/initramfs
%dir /usr/share/binauth
%dir /usr/share/binauth/monitoring
%dir /usr/share/binauth/profiles
%dir /usr/share/doc/binauth
%dir /usr/share/doc/binauth/docs
