#!/bin/sh
# The same work on one CPU, and then on two at once.

# alone_and_together WORK CONTENDER MEASURE-ARGUMENTS...
alone_and_together() {
    work=$1
    shift
    CPU=0 sample "$work-alone" "$@"
    CPU=1 sample "$work-together" "$@" >/dev/shm/other &
    CPU=0 sample "$work-together" "$@"
    wait $!
    cat /dev/shm/other
}

workloads() {
    for _ in 1 2 3 4 5 6; do
        alone_and_together noop "$1" spawn /opt/bench/noop
        alone_and_together mmap "$1" mmap /opt/bench/lib/lib1.so
    done
}

# All that the hooks share between CPUs, a line for each entry.
shared_state() {
    for id in $(our_maps | awk '$2 !~ /percpu|ringbuf/ { print $1 + 0 }'); do
        bpftool --json map dump id "$id" | sed 's/},{"key"/\n/g'
    done
}

prepare
settle
workloads binauth

# Stopped, the daemon does not expire the tags.
systemctl stop binauthd
alone_and_together noop warm-up spawn /opt/bench/noop >/dev/null
alone_and_together mmap warm-up mmap /opt/bench/lib/lib1.so >/dev/null
shared_state >/dev/shm/before
shared_state >/dev/shm/before
alone_and_together noop again spawn /opt/bench/noop >/dev/null
alone_and_together mmap again mmap /opt/bench/lib/lib1.so >/dev/null
shared_state >/dev/shm/after
echo "sample shared-entries binauth $(wc -l </dev/shm/after)"
echo "sample changed-entries binauth $(diff /dev/shm/before /dev/shm/after | grep -c '^>')"
refuses_a_stranger || fail "binauth is not enforcing"

stop_binauth
workloads none
