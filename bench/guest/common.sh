#!/bin/sh
# Shared by the sections. Each prints lines of `sample WORK CONTENDER VALUE`.
cd /srv/build || exit

fail() {
    echo "$*" >&2
    exit 1
}

# sample WORK CONTENDER MEASURE-ARGUMENTS...
sample() {
    label="$1 $2"
    shift 2
    # The kernel watch is measured by itself, so a sample that met one of its passes is taken again.
    for _ in 1 2 3; do
        watched=$(watch_busy)
        values=$(taskset --cpu-list "${CPU:-0}" /opt/bench/measure "$@") || fail "cannot measure $label"
        # A first run cannot be had twice.
        case $1 in once | until-changed) break ;; esac
        [ $(($(watch_busy) - watched)) -gt 2000000 ] || break
        sleep 3
    done
    for value in $values; do echo "sample $label $value"; done
}

# Nanoseconds in which the CPU was not idle. Unlike the clock, this leaves out waits for the disk.
busy() {
    awk '/^cpu/ { sum += $8 } END { printf "%.0f\n", sum }' /proc/schedstat
}

# cost WORK CONTENDER COMMAND...
cost() {
    label="$1 $2"
    shift 2
    before=$(busy)
    "$@" >/dev/null
    echo "sample $label $(($(busy) - before))"
}

metric() {
    curl --silent --fail http://127.0.0.1:9746/metrics | awk -v name="binauth_$1" '$1 == name { print $2 }'
}

daemon() {
    systemctl show --value --property=MainPID binauthd
}

daemon_busy() {
    cat /proc/"$(daemon)"/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f\n", sum }'
}

watch_busy() {
    for thread in /proc/"$(daemon)"/task/*; do
        ! grep -qsx kernel "$thread/comm" || cat "$thread/schedstat"
    done | awk '{ sum += $1 } END { printf "%.0f\n", sum }'
}

daemon_rss_kib() {
    awk '/^VmRSS/ { print $2 }' /proc/"$(daemon)"/status
}

# A line for each of binauth's maps: its ID, its type, and the bytes that it takes.
our_maps() {
    # Hooks that were replaced stay loaded for a minute, with their maps.
    while [ "$(bpftool prog show | grep -c ' name mmap_file ')" -gt 1 ]; do sleep 5; done
    bpftool map show | awk '
        /^[0-9]+:/ {
            id = $1; type = $2
            ours = $4 ~ /^(binauth_.*|PLACES|RULES|FILESYSTEMS|STATE|CACHE|SLOTS|USAGE|EVENTS|COUNTERS|REQUESTS)$/
        }
        ours && /memlock/ { print id, type, $NF + 0 }'
}

# Waits until the daemon has finished its background hashing, and the kernel watch has its baseline.
settle() {
    sleep 21
    until
        before=$(daemon_busy)
        sleep 2
        [ $(($(daemon_busy) - before)) -lt 20000000 ]
    do :; done
}

refuses_a_stranger() {
    ! /srv/stranger 2>/dev/null && /opt/bench/noop
}

prepare() {
    cp /share/measure /opt/bench/measure
    { cat /opt/bench/noop && echo; } >/srv/stranger
    chmod +x /srv/stranger
    binauth enroll /opt/bench >/dev/null
    refuses_a_stranger || fail "binauth is not enforcing"
}

stop_binauth() {
    systemctl stop binauthd
    binauthd --detach
    sleep 2
    /srv/stranger || fail "something still enforces"
}

# Leaves key.pem and cert.pem, with which bundles and unsealing can be signed.
trust_a_signer() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench \
        -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=codeSigning \
        -keyout key.pem -out cert.pem 2>/dev/null
    binauth trust add --for bundles cert.pem >/dev/null
}
