#!/bin/sh
# Runs the host's script in a booted guest, which powers off when this ends.
job=/share/job
# The second serial port.
case $(uname -m) in
aarch64) export JOB_TERMINAL=/dev/ttyAMA1 ;;
*) export JOB_TERMINAL=/dev/ttyS1 ;;
esac
# Written as it grows, since the host may cut the power.
journalctl --boot --follow --no-tail --output=short-monotonic >"$job/journal" &
follower=$!

# Through a pipe, so that programs do not take the serial port for a person's terminal.
mkfifo /run/job-output
cat /run/job-output >"$JOB_TERMINAL" &
copier=$!
# With -c, since a host that checks scripts would refuse a file from the share.
sh -ec "$(cat "$job/script")" >/run/job-output 2>&1
status=$?

kill "$follower"
journalctl --boot --output=short-monotonic >"$job/journal"
# What the script left running may hold the pipe open for ever.
timeout 20 tail --pid="$copier" --sleep-interval=0.1 --follow /dev/null
echo "$status" >"$job/status"
