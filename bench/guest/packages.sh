#!/bin/sh
# An install of 50 packages, with the hooks on an enforcing host or with no binauth at all.
# On the guest's own disk and in its page cache, as after a download.
cp -r /share/apt /srv/apt
sed 's|file:/share|file:/srv|' /share/use-repository | sh >/dev/null
# So that apt and dpkg are warm for either contender.
{ apt-get install --yes bc && apt-get purge --yes bc; } >/dev/null 2>&1
# The image has no valid aux-cache, without which ldconfig reads every library and not just new ones.
ldconfig
if [ "$CONTENDER" = none ]; then
    apt-get purge --yes binauth >/dev/null 2>&1
else
    settle
    [ "$(metric enforcing)" = 1 ] || fail "binauth is not enforcing"
fi

packages=$(cat /share/packages)

install() {
    # shellcheck disable=SC2086 # The list is meant to be split.
    apt-get install --yes --no-install-recommends $packages >/dev/null
}

# The daemon hashes the new programs afterwards, and that counts too.
install_and_wait() {
    install
    sleep 5
}

if [ "$SECTION" = packages-wall ]; then
    before=$(date +%s%N)
    install
    echo "sample install $CONTENDER $(($(date +%s%N) - before))"
else
    cost install "$CONTENDER" install_and_wait
fi
