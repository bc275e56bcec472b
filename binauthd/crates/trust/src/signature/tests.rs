//! Damaged files never panic, and never pass for what was signed.

use std::{
    env, fs,
    io::{Cursor, Seek, Write},
    process::Command,
    sync::LazyLock,
};

use binauth_policy::Digest;
use proptest::{collection::vec, prelude::*, sample::Index};
use test_support::{pki, seeded};

use super::*;

const MAKE_SAMPLES: &str = "
    authority root; authority middle root; signer vendor middle; clock clock root; crl middle
    openssl crl -in middle.crl -outform DER -out crl
    openssl x509 -in vendor.pem -outform DER -out certificate
    openssl pkey -in vendor.key -outform DER -out key
    cat vendor.pem middle.pem >chain.pem
    echo nop | as -o module; ld --entry 0 --nmagic module --output program
    xz -k module; zstd -q module; gzip -k module
    pe plain; strip plain
    sign() { osslsigncode sign -certs chain.pem -key vendor.key \"$@\"; }
    openssl ts -query -data /dev/null -sha256 -cert -out query; stamp clock -token_out -out token
    sign -in plain -out once
    sign -nest -h sha384 -in once -out pe";

struct Samples {
    trust: Trust,
    /// Signed files, each with the start of its content, in which no change may go unnoticed.
    files: Vec<(Vec<u8>, Vec<u8>)>,
    /// Of the empty file.
    detached: Vec<u8>,
    /// A timestamp on the empty signature.
    token: Vec<u8>,
    /// A CRL, a certificate, a key, and a chain in PEM.
    objects: [Vec<u8>; 4],
    /// The issuer of that CRL.
    middle: Certificate,
}

static SAMPLES: LazyLock<Samples> = LazyLock::new(|| {
    let directory = pki(MAKE_SAMPLES);
    let read = |name: &str| fs::read(directory.path().join(name)).unwrap();

    let signer = Signer::new(
        &read("key"),
        Certificate::all_in(&read("chain.pem")).unwrap(),
    )
    .unwrap();
    let claims = Claims {
        id: Some("pkg:generic/acme/tool@1".into()),
        ..Claims::default()
    };
    let mut program = Vec::new();
    signer
        .sign_program(Cursor::new(read("program")), &claims, &mut program)
        .unwrap();
    // A PE file's checksum, at 216, is not signed.
    let mut files = vec![
        (program, read("program")),
        (read("pe"), read("pe")[..216].into()),
    ];
    for name in ["module", "module.xz", "module.zst", "module.gz"] {
        let mut module = Vec::new();
        signer
            .sign_module(Cursor::new(read(name)), &mut module)
            .unwrap();
        files.push((module, read("module")));
    }
    let root = Certificate::all_in(&read("root.pem")).unwrap().remove(0);
    let anchors = [Usage::Code, Usage::Timestamps].map(|usage| Anchor {
        certificate: root.clone(),
        usage,
        pinned: false,
    });
    Samples {
        trust: Trust {
            anchors: anchors.into(),
            crls: Crl::all_in(&read("crl")).unwrap(),
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            ignore_validity: false,
        },
        files,
        detached: signer.detached(Cursor::new([]), &claims).unwrap(),
        token: read("token"),
        objects: ["crl", "certificate", "key", "chain.pem"].map(read),
        middle: Certificate::all_in(&read("middle.pem")).unwrap().remove(0),
    }
});

fn verify(file: &[u8], detached: Option<&[u8]>) -> Option<Claims> {
    let examined = match examine(Cursor::new(file), detached, &[]) {
        Err(Error::Io(error)) => panic!("damage must be a fault, not {error}"),
        result => result.ok()?,
    };
    assert_eq!(
        (examined.sha256, examined.size),
        (Digest::of(file), file.len() as u64)
    );
    let accepted = examined.accepted(|signature| SAMPLES.trust.accept(&signature.credentials));
    Some(accepted.ok()?.claims)
}

/// What a file holds, as the real tools decompress it. A compressed stream's headers are not signed.
fn content(file: &[u8]) -> Vec<u8> {
    let tool = match file {
        [0xfd, b'7', ..] => "xz",
        [0x28, 0xb5, ..] => "zstd",
        [0x1f, 0x8b, ..] => "gzip",
        _ => return file.into(),
    };
    let mut packed = tempfile::tempfile().unwrap();
    packed
        .write_all(file)
        .and_then(|()| packed.rewind())
        .unwrap();
    Command::new(tool)
        .arg("-d")
        .stdin(packed)
        .output()
        .unwrap()
        .stdout
}

/// The fuzz tests below check only what passes, so something must.
#[test]
fn every_sample_passes_while_it_is_intact() {
    for (file, signed) in &SAMPLES.files {
        assert!(verify(file, None).is_some());
        assert!(!signed.is_empty() && content(file).starts_with(signed));
    }
    assert!(verify(&[], Some(&SAMPLES.detached)).is_some());
    assert!(
        SAMPLES.trust.crls[0]
            .check_signed_by(&SAMPLES.middle)
            .is_ok()
    );
}

#[derive(Clone, Debug)]
enum Damage {
    Set(Index, u8),
    /// In the first 512 bytes, where the headers are, with the values that break arithmetic.
    Header(Index, [u8; 4]),
    Insert(Index, u8),
    Truncate(Index),
}

fn damage() -> impl Strategy<Value = Vec<Damage>> {
    let extreme = prop::array::uniform4(prop::sample::select(&[0, 0, 1, 0x7f, 0x80, 0xff][..]));
    let one = prop_oneof![
        8 => any::<(Index, u8)>().prop_map(|(at, byte)| Damage::Set(at, byte)),
        3 => (any::<Index>(), extreme).prop_map(|(at, word)| Damage::Header(at, word)),
        1 => any::<(Index, u8)>().prop_map(|(at, byte)| Damage::Insert(at, byte)),
        1 => any::<Index>().prop_map(Damage::Truncate),
    ];
    vec(one, 1..4)
}

fn damaged(original: &[u8], damage: &[Damage]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for step in damage {
        let len = bytes.len();
        match *step {
            _ if len < 8 => {}
            Damage::Set(at, byte) => bytes[at.index(len)] = byte,
            Damage::Header(at, word) => {
                bytes[at.index(len.min(512) - 4)..][..4].copy_from_slice(&word)
            }
            Damage::Insert(at, byte) => bytes.insert(at.index(len), byte),
            Damage::Truncate(at) => bytes.truncate(at.index(len)),
        }
    }
    bytes
}

/// `cargo xtask test --fuzz CASES` asks for a longer run, with cases that differ each time.
fn cases() -> ProptestConfig {
    match env::var("BINAUTH_FUZZ_CASES") {
        Ok(cases) => ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Random,
            ..seeded(cases.parse().unwrap())
        },
        Err(_) => seeded(1000),
    }
}

#[test]
fn the_samples_verify_while_they_are_whole() {
    for (file, _) in &SAMPLES.files {
        assert!(verify(file, None).is_some());
    }
    assert!(verify(&[], Some(&SAMPLES.detached)).is_some());
}

#[test]
fn signatures_nested_without_end_are_refused() {
    use der::{FIELD_0, FIELD_1, INTEGER, OCTET_STRING, SEQUENCE, SET, encode, encode_oid};

    let wrap = |inner: Vec<u8>| {
        let (version, algorithm) = (
            encode(INTEGER, &[&[1]]),
            encode(SEQUENCE, &[&encode_oid(oid::SHA256)]),
        );
        let nested = encode(
            SEQUENCE,
            &[
                &encode_oid(oid::AUTHENTICODE_NESTED),
                &encode(SET, &[&inner]),
            ],
        );
        let signer: [&[u8]; _] = [
            &version,
            &version,
            &algorithm,
            &algorithm,
            &[OCTET_STRING, 0],
            &encode(FIELD_1, &[&nested]),
        ];
        let signers = encode(SET, &[&encode(SEQUENCE, &signer)]);
        let data = encode(SEQUENCE, &[&version, &[SET, 0], &algorithm, &signers]);
        encode(
            SEQUENCE,
            &[&encode_oid(oid::SIGNED_DATA), &encode(FIELD_0, &[&data])],
        )
    };
    let count = |depth| {
        let signature = (0..depth).fold(Vec::new(), |inner, _| wrap(inner));
        let len = (signature.len() as u32 + 8).to_le_bytes();
        let table = [&len[..], &[0, 2, 2, 0], &signature].concat();
        authenticode::signatures(&table)
            .map(|all| all.len())
            .map_err(|fault| fault.kind)
    };
    assert_eq!(count(16), Ok(16));
    assert_eq!(count(17), Err(FaultKind::Unsupported));
}

proptest! {
    #![proptest_config(cases())]

    #[test]
    fn fuzz_signed_files(which: Index, damage in damage()) {
        let (original, signed) = which.get(&SAMPLES.files);
        let file = damaged(original, &damage);
        if let Some(claims) = verify(&file, None) {
            prop_assert!(content(&file).starts_with(signed));
            prop_assert_eq!(Some(claims), verify(original, None));
        }
    }

    #[test]
    fn fuzz_detached_signatures(damage in damage()) {
        let signature = damaged(&SAMPLES.detached, &damage);
        prop_assert_eq!(verify(b"other", Some(&signature)), None);
        if let Some(claims) = verify(&[], Some(&signature)) {
            prop_assert_eq!(claims.id.unwrap(), "pkg:generic/acme/tool@1");
        }
    }

    #[test]
    fn fuzz_timestamps(damage in damage()) {
        let (original, _) = timestamp::check(&SAMPLES.token, &[], &[]).unwrap();
        let token = damaged(&SAMPLES.token, &damage);
        prop_assert_eq!(timestamp::check(&token, b"other", &[]), None);
        if let Some((time, _)) = timestamp::check(&token, &[], &[]) {
            prop_assert_eq!(time, original);
        }
    }

    #[test]
    fn fuzz_keys_certificates_and_crls(which: Index, damage in damage()) {
        let bytes = damaged(&SAMPLES.objects[which.index(4)], &damage);
        let chain = Certificate::all_in(&SAMPLES.objects[3]).unwrap();
        if let Ok(signer) = Signer::new(&bytes, chain) {
            let signature = signer.detached(Cursor::new([]), &Claims::default()).unwrap();
            prop_assert!(verify(&[], Some(&signature)).is_some());
        }
        for certificate in Certificate::all_in(&bytes).unwrap_or_default() {
            prop_assert!(!certificate.to_string().contains(char::is_control));
        }
        for crl in Crl::all_in(&bytes).unwrap_or_default() {
            if crl.check_signed_by(&SAMPLES.middle).is_ok() {
                // What the signature does not cover may differ.
                let sound = &SAMPLES.trust.crls[0];
                prop_assert!(crl.covers(sound) && sound.covers(&crl));
            }
        }
    }
}
