//! Keylime's lists, Santa's, and our own.

use super::*;

#[test]
fn keylime_policies_and_flat_lists() {
    let policy = format!(r#"{{"digests": {{"/a": ["H", "{MD5}"], "boot_aggregate": ["H"]}}}}"#);
    check(
        Format::Keylime,
        &policy,
        &["/a"],
        &[OTHER_ALGORITHM, NOT_A_FILE],
    );
    check(
        Format::Keylime,
        "sha256:H\t/a \nH %keyring:.ima",
        &["/a"],
        &[NOT_A_FILE],
    );
}

#[test]
fn a_keylime_envelope_may_use_either_alphabet() {
    use base64::prelude::*;

    // The question marks and tildes bring out the letters in which the alphabets differ.
    let policy = format!(r#"{{"digests":{{"/???~~~":["{}"]}}}} "#, Digest::of(b"x"));
    for engine in [BASE64_STANDARD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD] {
        let payload = engine.encode(&policy).replace('H', "¬");
        assert!(payload.contains(['+', '-']) && payload.contains(['/', '_']));
        let envelope = format!(r#"{{"payload":"{payload}","signatures":[]}}"#);
        check(Format::Keylime, &envelope, &["/???~~~"], &[]);
    }
}

#[test]
fn keylimes_other_keys_are_named_unless_they_say_nothing() {
    let policy = |rest| format!(r#"{{"digests": {{"/a": ["H"]}}, "release": 0, {rest}}}"#);
    for (rest, reasons) in [
        (r#""keyrings": {}, "verification-keys": """#, &[][..]),
        (
            r#""keyrings": {".ima": []}"#,
            &["it is about keys or buffers, not files"],
        ),
        (r#""denied": ["/a"]"#, &["the key is unknown"]),
    ] {
        check(Format::Keylime, &policy(rest), &["/a"], reasons);
    }
}

#[test]
fn santa_never_takes_a_certificate_or_a_condition_for_a_file() {
    let rules = r#"{"cursor": "next", "file_access_rules": [{}], "rules": [
        {"rule_type": "BINARY", "policy": "CEL", "identifier": "H"},
        {"Rule_Type": "binary", "policy": "whitelist", "sha256": "H"},
        // A typo.
        {"rule_type": "BINARI", "policy": "BLOCKLIST", "identifier": "H"},
        {"rule_type": "CERTIFICATE", "policy": "BLOCKLIST", "identifier": "H"}]}"#;
    let reasons = [
        "its policy neither allows nor blocks outright",
        "its rule_type is missing or unknown",
        "it names a signer, not a file's digest",
        "only the key \"rules\" is read",
    ];
    check(Format::Santa, rules, &[""], &reasons);
}

#[test]
fn santas_last_rule_for_a_digest_counts() {
    for (policies, expected) in [
        (["ALLOWLIST", "SILENT_BLOCKLIST"], [0, 1, 1]),
        (["BLOCKLIST", "ALLOWLIST"], [1, 0, 1]),
        (["ALLOWLIST", "REMOVE"], [0, 0, 2]),
    ] {
        let rules = policies.map(|policy| {
            serde_json::json!({"rule_type": "BINARY", "identifier": "H", "policy": policy})
        });
        let list = parse(
            Format::Santa,
            &serde_json::json!({"rules": rules}).to_string(),
        );
        assert_eq!(
            [list.records.len(), list.bans.len(), list.omitted.len()],
            expected
        );
    }
}

#[test]
fn a_json_key_that_is_not_understood_gives_no_record() {
    let entry = |rest: &str| {
        parse(
            Format::Json,
            &format!(r#"{{"path":"/a","sha256":"H",{rest}}}"#),
        )
    };
    let limited = entry(r#""scope":{"users":[7],"groups":[]},"privileges":{"capabilities":0}"#);
    assert_eq!(limited.records[0].scope().users, [7].into());
    assert_eq!(limited.omitted, []);
    for (rest, named) in [
        (r#""banned":true"#, "unknown field `banned`"),
        (r#""users":[7]"#, "unknown field `users`"),
        (r#""scope":{"user":[7]}"#, "unknown field `user`"),
        (
            r#""privileges":{"capabilities":0,"set_uid":0}"#,
            "unknown field `set_uid`",
        ),
        (
            r#""scope":{"users":[7]},"scope":{}"#,
            "duplicate field `scope`",
        ),
    ] {
        let list = entry(rest);
        assert_eq!(list.records, []);
        assert_eq!(list.omitted[0].place, format!("list, entry 1: {named}"));
    }

    for (text, omitted) in [
        (r#"{"banned":"H"}"#, 0),
        (r#"{"banned":"H","path":"/a"}"#, 1),
    ] {
        let list = parse(Format::Json, text);
        assert_eq!(
            (list.bans, list.omitted.len()),
            (vec![Digest::of(b"x")], omitted)
        );
    }
}
