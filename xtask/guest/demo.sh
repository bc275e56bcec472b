#!/bin/sh
# The story that `cargo xtask demo` tells. It stops if a command does not end as the story says.

say() { printf '\n== %s\n' "$1"; }

# Shows and runs the command $2, which must exit with the code $1.
expect() {
    printf '\n# %s\n' "$2"
    code=0
    bash -o pipefail -c "$2" || code=$?
    if [ "$code" != "$1" ]; then
        echo "That exited with $code, not $1."
        exit 1
    fi
}
works() { expect 0 "$1"; }
refused() { expect 126 "$1"; }

cd /share || exit
say 'Install. This changes nothing yet.'
works 'apt-get install --yes ./binauth.deb 2>&1 | tail -n 1'
cd /root || exit

say 'Enrol what Debian installed, and start in audit mode.'
works 'binauth init'

say 'In audit mode an unknown program runs, and is noted.'
works 'cp /usr/bin/echo /usr/local/bin/hello'
works 'hello Hello from a program that nobody enrolled'
until binauth events | grep -q hello; do sleep 1; done
works 'binauth events'

say 'Enforce. Enrolled programs run as before; the unknown one does not, even for root.'
works 'binauth mode enforce'
works 'uname -sr'
refused 'hello Hello'
expect 1 'binauth explain /usr/local/bin/hello'

say 'Enrol it, and it runs, but only from that place.'
works 'binauth enroll /usr/local/bin/hello'
works 'hello Hello from an enrolled program'
refused 'cp /usr/local/bin/hello /tmp/hello && /tmp/hello Hello'

say 'Change one byte, and it is refused again.'
works 'printf X | dd of=/usr/local/bin/hello bs=1 seek=1000 conv=notrunc status=none'
refused 'hello Hello'
expect 1 'binauth explain /usr/local/bin/hello'

say 'The kernel decides alone, so stopping the service opens nothing.'
works 'systemctl stop binauthd'
refused '/tmp/hello Hello'
works 'systemctl start binauthd'

say 'Refusals are in the journal, and the counters are ready for Prometheus.'
works 'journalctl --unit=binauthd --output=cat | grep ^denied'
works 'curl --silent http://127.0.0.1:9746/metrics | grep -E "^binauth_(enforcing|records|cache)"'
works 'binauth status'
