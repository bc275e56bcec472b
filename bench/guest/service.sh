#!/bin/sh
# What the daemon does over a host's life. STEP says which boot this is.
ordinary_work() {
    make --always-make >/dev/null
    systemctl restart ssh systemd-journald systemd-udevd
    su user -c 'ls -l /usr/bin | sort | head -n 1' >/dev/null
    dpkg --list >/dev/null
    journalctl --lines=5 >/dev/null
}

case $STEP in
first)
    # Not at once, or this work would count as part of the boot.
    settle
    prepare
    ordinary_work
    settle
    ;;
second)
    echo "sample boot binauth $(busy)"
    echo "sample daemon-start binauth $(daemon_busy)"
    settle
    hits=$(metric cache_hits_total) misses=$(metric cache_misses_total)
    for _ in 1 2 3; do ordinary_work; done
    hits=$(($(metric cache_hits_total) - hits)) misses=$(($(metric cache_misses_total) - misses))
    echo "sample hit-rate binauth $(awk "BEGIN { print 100 * $hits / ($hits + $misses) }")"

    settle
    before=$(daemon_busy)
    sleep 120
    echo "sample idle binauth $((($(daemon_busy) - before) / 120))"
    echo "sample rss-stock binauth $(daemon_rss_kib)"

    cp /opt/bench/big /opt/bench/fresh
    binauth enroll /opt/bench/fresh >/dev/null
    settle
    sample first-run binauth once /opt/bench/fresh
    sample second-run binauth once /opt/bench/fresh

    # Once each beforehand, so that the programs themselves are warm.
    openssl dgst -sha256 /opt/bench/noop >/dev/null
    cost enrol-hashing binauth binauth enroll --dry-run /opt/bench/big /opt/bench/fresh
    cost enrol-hashing openssl openssl dgst -sha256 /opt/bench/big /opt/bench/fresh
    ;;
without)
    echo "sample boot none $(busy)"
    /srv/stranger || fail "something still enforces"
    ;;
esac
