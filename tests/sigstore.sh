# shellcheck shell=sh
# A throwaway stand-in for Sigstore's authority, log and clock, made with the functions of pki.sh.

ISSUER=https://accounts.example.org

der64() {
    openssl "$@" -outform DER | base64 -w0
}

# sigstore: writes the keys, and trusted_root.json.
sigstore() {
    authority root
    authority fulcio root
    clock clock root
    openssl ecparam -genkey -name P-256 -out rekor.key
    openssl pkey -in rekor.key -pubout -out rekor.pub
    chain='{"certChain": {"certificates": [{"rawBytes": "%s"}, {"rawBytes": "%s"}]}}'
    # shellcheck disable=SC2059 # $chain is part of the format.
    printf "{\"certificateAuthorities\": [$chain], \"timestampAuthorities\": [$chain],
        \"tlogs\": [{\"publicKey\": {\"rawBytes\": \"%s\", \"validFor\": {\"start\": \"2010-01-01T00:00:00Z\"}}}]}" \
        "$(der64 x509 -in fulcio.pem)" "$(der64 x509 -in root.pem)" \
        "$(der64 x509 -in clock.pem)" "$(der64 x509 -in root.pem)" \
        "$(der64 pkey -in rekor.key -pubout)" >trusted_root.json
}

# identity NAME ADDRESS [AUTHORITY]: a certificate as Fulcio gives them.
identity() {
    issue "$1" "${3:-fulcio}" "$CODE
subjectAltName=critical,email:$2
1.3.6.1.4.1.57264.1.1=DER:$(printf %s $ISSUER | od -An -tx1 | tr -d ' \n')
1.3.6.1.4.1.57264.1.8=ASN1:UTF8String:$ISSUER"
}

# log NAME FILE TIME: signs FILE into FILE.sig, and writes the log's promise to FILE.log.
log() {
    openssl dgst -sha256 -sign "$1.key" "$2" | base64 -w0 >"$2.sig"
    body=$(printf '{"apiVersion":"0.0.1","kind":"hashedrekord","spec":{"data":{"hash":{"algorithm":"sha256","value":"%s"}},"signature":{"content":"%s","publicKey":{"content":"%s"}}}}' \
        "$(sha256sum <"$2" | cut -c-64)" "$(cat "$2.sig")" "$(base64 -w0 "$1.pem")" | base64 -w0)
    id=$(openssl pkey -in rekor.key -pubout -outform DER | sha256sum | cut -c-64)
    entry=$(printf '{"body":"%s","integratedTime":%s,"logID":"%s","logIndex":7}' "$body" "$3" "$id")
    promise=$(printf %s "$entry" | openssl dgst -sha256 -sign rekor.key | base64 -w0)
    printf '{"SignedEntryTimestamp":"%s","Payload":%s}' "$promise" "$entry" >"$2.log"
}
