#!/bin/sh
# The store at three sizes. The added records are of absent files, 100 to a directory.
prepare
settle
for size in 5000 50000 500000; do
    awk -v from="$(metric records)" -v to="$size" 'BEGIN {
        for (n = from; n < to; n++) printf "%064x  /opt/fleet/service-%d/lib/libmodule-%d.so\n", n, n / 100, n
    }' >/dev/shm/list
    [ ! -s /dev/shm/list ] || binauth import --format sha256sum /dev/shm/list >/dev/null
    rm /dev/shm/list
    echo "sample rss-after-import $size $(daemon_rss_kib)"

    systemctl restart binauthd
    echo "sample start $size $(daemon_busy)"
    settle
    echo "sample records $size $(metric records)"
    echo "sample rss $size $(daemon_rss_kib)"
    echo "sample kernel-memory $size $(our_maps | awk '{ sum += $3 } END { printf "%.0f\n", sum / 1024 }')"
    # The kernel is freeing the maps of the hooks that were replaced.
    sleep 30
    sample hit "$size" mmap /opt/bench/lib/lib1.so
    for number in 1 2 3; do
        cp /opt/bench/noop "/opt/bench/copy-$size-$number"
        cost enrol-one "$size" binauth enroll "/opt/bench/copy-$size-$number"
    done
    refuses_a_stranger || fail "binauth is not enforcing"
done

# peak WORK COMMAND...: the most memory that the daemon and the command each took.
peak() {
    work=$1
    shift
    echo 5 >/proc/"$(daemon)"/clear_refs
    python3 -c 'import resource, subprocess, sys
subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL, check=True)
print("sample", sys.argv[1], "command", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' \
        "$work" "$@" || fail "$work failed"
    echo "sample $work daemon $(awk '/^VmHWM/ { print $2 }' /proc/"$(daemon)"/status)"
}

install -D /opt/bench/noop package/usr/bin/packaged
mkdir package/DEBIAN
printf '%s\n' 'Package: packaged' 'Version: 1' 'Architecture: all' 'Maintainer: Test <test@example.org>' \
    'Description: a test' >package/DEBIAN/control
dpkg-deb --build package /tmp/package.deb >/dev/null
peak apt apt-get install --yes /tmp/package.deb
packaged || fail "the package's program is refused"
peak list binauth list
# The format that has the most to hold.
peak export binauth export --format cyclonedx
