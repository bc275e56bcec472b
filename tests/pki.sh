# shellcheck shell=sh
# Throwaway certificate authorities for tests, made by openssl in the working directory.
# NAME gets NAME.key and NAME.pem. A key that exists is used; otherwise it is P-256.

CODE='extendedKeyUsage=codeSigning
keyUsage=critical,digitalSignature'
AUTHORITY='basicConstraints=critical,CA:TRUE
keyUsage=critical,keyCertSign,cRLSign'

# ca ISSUER ARGUMENT...
ca() {
    issuer=$1
    shift
    touch "$issuer.index"
    printf '%s\n' '[ca]' default_ca=test '[test]' "database=$issuer.index" new_certs_dir=. \
        rand_serial=yes unique_subject=no default_md=sha256 default_crl_days=30 policy=names \
        crl_extensions=list '[names]' commonName=supplied \
        '[list]' authorityKeyIdentifier=keyid >"$issuer.conf"
    openssl ca -batch -config "$issuer.conf" -keyfile "$issuer.key" -cert "$issuer.pem" "$@"
}

# issue NAME ISSUER EXTENSIONS [ARGUMENT...]: valid from 2020 to 2099 unless arguments differ.
issue() {
    name=$1 issuer=$2
    printf '%s\n' "$3" >"$name.extensions"
    shift 3
    [ -e "$name.key" ] || openssl ecparam -genkey -name P-256 -out "$name.key"
    openssl req -new -subj "/CN=$name" -key "$name.key" -out "$name.request"
    [ "$name" != "$issuer" ] || set -- -selfsign "$@"
    ca "$issuer" -notext -in "$name.request" -out "$name.pem" -extfile "$name.extensions" \
        -startdate 20200101000000Z -enddate 20990101000000Z "$@"
}

# authority NAME [ISSUER]
authority() {
    issue "$1" "${2:-$1}" "$AUTHORITY"
}

# signer NAME ISSUER [ARGUMENT...]
signer() {
    name=$1 issuer=$2
    shift 2
    issue "$name" "$issuer" "$CODE" "$@"
}

# clock NAME ISSUER: a timestamping authority.
clock() {
    issue "$1" "$2" extendedKeyUsage=critical,timeStamping
}

# stamp CLOCK ARGUMENT...: answers the RFC 3161 request in the file `query`.
stamp() {
    printf '%s\n' '[tsa]' default_tsa=test '[test]' serial=stamp.serial signer_digest=sha256 \
        default_policy=1.2.3 digests=sha256 >stamp.conf
    name=$1
    shift
    openssl ts -reply -config stamp.conf -queryfile query -signer "$name.pem" -inkey "$name.key" "$@"
}

# crl ISSUER [NAME...]: revokes each NAME, and writes ISSUER.crl.
crl() {
    issuer=$1
    shift
    for name; do
        ca "$issuer" -revoke "$name.pem"
    done
    ca "$issuer" -gencrl -out "$issuer.crl"
}

# pe FILE [i386pe]: a small PE32+ program, or a PE32 one.
pe() {
    printf 'some code' >code
    ld -m "${2:-i386pep}" --entry 0 --format binary code --output "$1"
}

# flip FILE OFFSET: changes one byte.
flip() {
    dd if="$1" bs=1 skip="$2" count=1 status=none | LC_ALL=C tr '\000-\377' '\001-\377\000' |
        dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}
