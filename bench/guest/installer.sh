#!/bin/sh
# pip installs setuptools into a venv: under `binauth install`, and then with no binauth at all.
binauth install -- python3 -m venv /srv/venv >/dev/null

# What the daemon does afterwards counts too.
install_and_wait() {
    "$@" /srv/venv/bin/pip install --quiet --no-index /usr/share/python-wheels/setuptools-*.whl ||
        fail "pip failed"
    sleep 5
}

# measure CONTENDER [PREFIX...]
measure() {
    contender=$1
    shift
    for round in warm-up 1 2 3; do
        if [ "$round" = warm-up ]; then
            install_and_wait "$@" >/dev/null
        else
            cost pip "$contender" install_and_wait "$@"
        fi
        "$@" /srv/venv/bin/pip uninstall --quiet --yes setuptools >/dev/null
    done
}

settle
[ "$(metric enforcing)" = 1 ] || fail "binauth is not enforcing"
measure binauth binauth install --
systemctl stop binauthd
binauthd --detach
measure none
