#!/bin/sh
# podman on each runtime, under the container-host profile and then with no enforcement. One start
# varies by more than binauth adds to it, so binauth's part is counted by itself.
STARTS=11
# The kernel's way into a BPF program and back, which its statistics leave out.
ENTRY=250

run() {
    podman run --rm --network=none --runtime="$runtime" "$@"
}

hooks_busy() {
    bpftool prog show | awk -v entry=$ENTRY '$2 == "lsm" || $4 ~ /^watch_/ {
        for (i = 1; i < NF; i++) if ($i == "run_time_ns") sum += $(i + 1) + entry * $(i + 3)
    } END { printf "%.0f\n", sum }'
}

# part WORK: what the hooks and the daemon add to a start.
part() {
    run bench /noop
    sysctl --quiet kernel.bpf_stats_enabled=1
    # Reading the statistics runs the hooks too.
    before=$(hooks_busy)
    reading=$(($(hooks_busy) - before))
    by_daemon=$(daemon_busy)
    for _ in $(seq "$STARTS"); do
        before=$(hooks_busy)
        run bench /noop
        echo "sample $1 hooks $(($(hooks_busy) - before - reading))"
    done
    echo "sample $1 daemon $((($(daemon_busy) - by_daemon) / STARTS))"
    sysctl --quiet kernel.bpf_stats_enabled=0
}

whole() {
    run bench /noop
    for _ in $(seq "$STARTS"); do cost "$1" none run bench /noop; done
}

inside() {
    values=$(run bench /measure spawn /noop) || fail "cannot measure in a container"
    for value in $values; do echo "sample exec-$runtime $1 $value"; done
}

# 200 containers with the three mounts that podman makes for each. podman itself would take an hour.
crowd() {
    # No runtime's store has their image.
    binauth mode audit >/dev/null
    for number in $(seq 200); do
        mkdir -p "/run/crowd/$number"
        (
            cd "/run/crowd/$number" || exit
            mkdir rootfs upper work shm
            mount -t overlay -o "lowerdir=/srv/build/root,upperdir=$PWD/upper,workdir=$PWD/work" overlay rootfs
            mount -t tmpfs shm shm
            touch net
            mount --bind /proc/self/ns/net net
            crun spec
            sed -i 's|"sh"|"/busybox", "sleep", "1d"|; s|"terminal": true|"terminal": false|
                s|"linux": {|& "cgroupsPath": "/libpod-'"$number"'",|' config.json
            crun run --detach "crowd-$number" </dev/null >/dev/null
        ) || fail "cannot start container $number"
    done
    [ "$(pgrep --count --full '^/busybox sleep')" = 200 ] || fail "the containers do not run"
    binauth mode enforce >/dev/null
    ! runs_a_stranger || fail "binauth is not enforcing again"
}

runs_a_stranger() {
    run --volume=/srv/stranger:/stranger:ro bench /measure once /stranger >/dev/null 2>&1
}

sysctl --quiet kernel.randomize_va_space=0
prepare
mkdir root
# shellcheck disable=SC2046 # One word for each library.
cp --parents /bin/true $(ldd /bin/true | grep -o '/[^ ]*') root
cp /opt/bench/noop /opt/bench/measure /usr/bin/busybox root
tar --create --directory=root --file=root.tar .
podman import --quiet root.tar bench >/dev/null
cp /usr/share/binauth/profiles/container-host.toml /etc/binauth/conf.d/
binauth reload >/dev/null
binauth image enroll podman:localhost/bench >/dev/null
for runtime in crun runc; do
    ! runs_a_stranger || fail "binauth is not enforcing under $runtime"
done
settle
for runtime in crun runc; do
    part "start-$runtime"
    inside binauth
done
crowd
settle
for runtime in crun runc; do part "crowded-$runtime"; done

stop_binauth
runs_a_stranger || fail "something still enforces in containers"
for runtime in crun runc; do whole "crowded-$runtime"; done
pkill -KILL --full '^/busybox sleep'
sleep 5
umount /run/crowd/*/rootfs /run/crowd/*/shm /run/crowd/*/net
for runtime in crun runc; do
    whole "start-$runtime"
    inside none
done
