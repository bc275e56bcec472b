#!/bin/sh
# The same work under each contender, in one boot, since the baseline moves between boots.
workloads() {
    for _ in $(seq "$ROUNDS"); do one_round "$1"; done
}

one_round() {
    sample noop "$1" spawn /opt/bench/noop
    sample big "$1" spawn /opt/bench/big
    sample ls "$1" spawn /bin/ls /
    sample sh "$1" spawn /bin/sh /dev/null
    sample perl "$1" spawn /usr/bin/perl /opt/bench/app.pl
    sample python "$1" spawn /usr/bin/python3 /opt/bench/app.py
    sample libraries "$1" spawn /opt/bench/libraries
    sample gcc "$1" spawn /usr/bin/gcc hw.c
    sample make "$1" spawn /usr/bin/make --always-make
    sample mmap "$1" mmap /opt/bench/lib/lib1.so
    sample open-read "$1" open-read data
    sample open-write "$1" open-write data
}

wanted() {
    case " $CONTENDERS " in *" $1 "*) ;; *) return 1 ;; esac
}

# Where things lie in memory changes a spawn's cost by more than binauth does.
sysctl --quiet kernel.randomize_va_space=0
export PYTHONHASHSEED=0
# Builds must not wait for the disk.
cp -r /srv/build /dev/shm/build
cd /dev/shm/build || exit
export TMPDIR=/dev/shm
make >/dev/null
/srv/stranger || fail "something enforces already"
sleep 30
workloads none

systemctl start binauthd
refuses_a_stranger || fail "binauth is not enforcing"
settle
workloads binauth
binauth export --format fapolicyd >/etc/fapolicyd/fapolicyd.trust

if wanted logged; then
    echo 'profile.host.log = "runs"' >/etc/binauth/conf.d/logged.toml
    binauth reload >/dev/null
    settle
    workloads logged
    binauth events --runs | grep /opt/bench/noop >/dev/null || fail "runs are not logged"
    # The daemon takes runs in batches, which a median leaves out.
    before=$(daemon_busy)
    for _ in $(seq 2000); do /opt/bench/noop; done
    binauth events --runs --path /none >/dev/null
    echo "sample daemon-per-run logged $((($(daemon_busy) - before) / 2000))"
    rm /etc/binauth/conf.d/logged.toml
fi

# Every optional setting on. The shell has read all of this block before it may read no more.
if wanted hardened; then
    trust_a_signer
    echo true >stranger.sh
    open_protections() {
        ! sh stranger.sh || echo scripts
        ! /opt/bench/measure new-code || echo memory
        ! bpftool feature probe kernel | grep 'program_type kprobe is available' >/dev/null || echo bpf
        ! head -c1 /dev/mem >/dev/null || echo raw_memory
        ! binauth enroll --dry-run stranger.sh >/dev/null || echo sealed
    }
    [ "$(open_protections | wc -l)" = 5 ] || fail "only these are open by default: $(open_protections)"
    printf '%s\n' '[profile.host]' 'scripts = "interpreters"' 'memory = "no-new-code"' \
        'kernel = "enrolled"' 'bpf = "listed"' 'raw_memory = "closed"' 'sealed = true' \
        >/etc/binauth/conf.d/hardened.toml
    binauth reload >/dev/null
    [ -z "$(open_protections 2>/dev/null)" ] || fail "still open: $(open_protections)"
    refuses_a_stranger || fail "binauth is not enforcing"
    settle
    workloads hardened

    binauth unseal --for 1h >request
    binauth sign request --key key.pem --cert cert.pem >/dev/null
    binauth unseal request.p7s >/dev/null
    rm /etc/binauth/conf.d/hardened.toml
    binauth reload >/dev/null
fi

if wanted uncached; then
    echo 'cache = false' >/etc/binauth/conf.d/uncached.toml
    binauth reload >/dev/null
    misses=$(metric cache_misses_total)
    refuses_a_stranger || fail "binauth is not enforcing"
    [ "$(metric cache_misses_total)" -gt "$misses" ] || fail "the cache is still on"
    (NOTHING_CACHED=1 && export NOTHING_CACHED && workloads uncached)
fi

stop_binauth
sample noop detached spawn /opt/bench/noop

if wanted fapolicyd; then
    systemctl unmask fapolicyd 2>/dev/null
    systemctl start fapolicyd
    tries=0
    until refuses_a_stranger; do
        [ $((tries += 1)) -lt 300 ] || fail "fapolicyd is not enforcing"
        sleep 1
    done
    workloads fapolicyd
    systemctl stop fapolicyd
fi

if wanted ima; then
    printf 'measure func=BPRM_CHECK\nmeasure func=MMAP_CHECK mask=MAY_EXEC\n' >/sys/kernel/security/ima/policy
    /srv/stranger
    grep --quiet /srv/stranger /sys/kernel/security/ima/ascii_runtime_measurements || fail "IMA is not measuring"
    workloads ima
fi
