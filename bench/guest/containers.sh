#!/bin/sh
# podman on each runtime, under the container-host profile and then with no enforcement.

# One start varies by more than the target, so the median needs many.
STARTS=61

run() {
    podman run --rm --network=none --runtime="$runtime" "$@"
}

workloads() {
    for runtime in crun runc; do
        run bench /noop
        run bench /noop
        [ "$1" = none ] || by_daemon=$(daemon_busy)
        for _ in $(seq "$STARTS"); do
            cost "start-$runtime" "$1" run bench /noop
        done
        [ "$1" = none ] || echo "sample daemon-$runtime $1 $((($(daemon_busy) - by_daemon) / STARTS))"
        values=$(run bench /measure spawn /noop) || fail "cannot measure in a container"
        for value in $values; do echo "sample exec-$runtime $1 $value"; done
    done
}

runs_a_stranger() {
    run --volume=/srv/stranger:/stranger:ro bench /measure once /stranger >/dev/null 2>&1
}

prepare
mkdir root
# shellcheck disable=SC2046 # One word for each library.
cp --parents /bin/true $(ldd /bin/true | grep -o '/[^ ]*') root
cp /opt/bench/noop /opt/bench/measure root
tar --create --directory=root --file=root.tar .
podman import --quiet root.tar bench >/dev/null
cp /usr/share/binauth/profiles/container-host.toml /etc/binauth/conf.d/
binauth reload >/dev/null
binauth image enroll podman:localhost/bench >/dev/null
for runtime in crun runc; do
    ! runs_a_stranger || fail "binauth is not enforcing under $runtime"
done
settle
workloads binauth

stop_binauth
runs_a_stranger || fail "something still enforces in containers"
workloads none
