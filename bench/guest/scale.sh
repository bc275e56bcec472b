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
    sample hit "$size" mmap /opt/bench/lib/lib1.so
    for number in 1 2 3; do
        cp /opt/bench/noop "/opt/bench/copy-$size-$number"
        cost enrol-one "$size" binauth enroll "/opt/bench/copy-$size-$number"
    done
    refuses_a_stranger || fail "binauth is not enforcing"
done
