#!/bin/sh
# An install of 50 packages, with the hooks on an enforcing host or with no binauth at all.
sh /share/use-repository >/dev/null
if [ "$CONTENDER" = none ]; then
    apt-get purge --yes binauth >/dev/null 2>&1
else
    settle
    [ "$(metric enforcing)" = 1 ] || fail "binauth is not enforcing"
fi
# shellcheck disable=SC2086 # The list is meant to be split.
cost install "$CONTENDER" apt-get install --yes --no-install-recommends $PACKAGES
