#!/bin/sh
# Bundles and the measurement list. STEP says which boot this is.
hits() {
    sample noop "$1" spawn /opt/bench/noop
    sample mmap "$1" mmap /opt/bench/lib/lib1.so
}

# bundle SERIAL CHANGED: 100,000 records, of which the first few have other content.
bundle() {
    awk -v changed="$2" 'BEGIN {
        for (n = 0; n < 100000; n++) printf "%064x  /opt/fleet/%d/%d\n", 2 * n + (n < changed), n / 100, n
    }' >list
    binauth bundle create --key key.pem --cert cert.pem --serial "$1" --output "$1.bundle" \
        --format sha256sum --list list >/dev/null
}

case $STEP in
counted)
    prepare
    settle
    hits none
    echo 'attestation.measure = true' >/etc/binauth/conf.d/measure.toml
    binauth reload >/dev/null
    settle
    hits measuring
    binauth attest | grep --quiet /opt/bench/noop || fail "binauth is not measuring"

    trust_a_signer
    bundle 1 0
    bundle 2 10
    cost first-bundle binauth binauth bundle apply 1.bundle
    settle
    cost next-bundle binauth binauth bundle apply 2.bundle
    settle
    echo "sample rss binauth $(daemon_rss_kib)"
    binauth bundle remove >/dev/null
    ;;
timed)
    pcr=/sys/class/tpm/tpm0/pcr-sha256/13
    mkdir /opt/bench/single
    for number in $(seq 21); do cp /opt/bench/noop "/opt/bench/single/$number"; done
    binauth enroll /opt/bench/single >/dev/null
    settle
    # What these lines run themselves must be in the list already.
    sample warm-up binauth until-changed $pcr /opt/bench/single/21
    for number in $(seq 20); do
        sleep 1
        sample delay binauth until-changed $pcr "/opt/bench/single/$number"
    done
    binauth attest >/dev/null || fail "the list is incomplete"
    ;;
esac
