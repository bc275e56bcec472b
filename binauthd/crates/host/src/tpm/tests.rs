use binauth_policy::{Digest, config::attestation::Pcr};
use proptest::prelude::*;
use test_support::seeded;

use super::{emulator::Emulator, *};

#[test]
fn only_the_same_tpm_unseals() {
    let (ours, other) = (Emulator::start(), Emulator::start());
    let sealed = ours.open().seal(b"the secret").unwrap();
    assert!(memchr::memmem::find(&sealed, b"the secret").is_none());
    assert_eq!(ours.open().unseal(&sealed).unwrap(), b"the secret");
    let refusal = other.open().unseal(&sealed).unwrap_err().to_string();
    assert!(refusal.contains("from another TPM"), "{refusal}");
}

#[test]
fn a_quote_holds_for_its_key_nonce_pcr_and_value_only() {
    let (ours, other) = (Emulator::start(), Emulator::start());
    let (tpm, pcr, digest) = (ours.open(), Pcr::default(), Digest::of(b"a"));
    tpm.extend(pcr, digest).unwrap();
    let value = tpm.read(pcr).unwrap();
    assert_eq!(value, Digest::of(&[[0; 32], digest.0].concat()));
    let quote = tpm.quote(pcr, b"nonce").unwrap();
    let pem = tpm.attestation_key().unwrap().to_pem();
    let saved = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let key = AttestationKey::from_pem(saved.as_bytes()).unwrap();
    quote.check(&key, b"nonce", pcr, value).unwrap();
    let other_key = other.open().attestation_key().unwrap();
    let other_pcr = "12".parse().unwrap();
    for (checked, cause) in [
        (quote.check(&other_key, b"nonce", pcr, value), "this key"),
        (quote.check(&key, b"stale", pcr, value), "another nonce"),
        (quote.check(&key, b"nonce", other_pcr, value), "not of PCR"),
        (quote.check(&key, b"nonce", pcr, digest), "does not lead"),
    ] {
        assert!(checked.unwrap_err().to_string().contains(cause), "{cause}");
    }
    proptest!(seeded(128), |(at in 0..quote.message.len(), flip in 1..=255u8, cut in 0..72usize)| {
        let (mut altered, mut short) = (quote.clone(), quote.clone());
        altered.message[at] ^= flip;
        short.signature.truncate(cut.min(quote.signature.len() - 1));
        prop_assert!(altered.check(&key, b"nonce", pcr, value).is_err());
        prop_assert!(short.check(&key, b"nonce", pcr, value).is_err());
    });
}

#[test]
fn a_question_outlasts_a_glitch_but_not_a_dead_bus() {
    let emulator = Emulator::start();
    let answer_after = |glitches| {
        let mut faults = (0..glitches).map(|_| TpmError::Io(io::ErrorKind::TimedOut.into()));
        Tpm::ask(&emulator.device, |tpm| {
            faults.next().map_or_else(|| tpm.read(Pcr::default()), Err)
        })
    };
    assert_eq!(answer_after(2).unwrap(), Digest([0; 32]));
    assert!(matches!(answer_after(3), Err(TpmError::Io(_))));
}

#[test]
fn a_resettable_pcr_is_refused() {
    let accepted = (0..24).filter(|number| Pcr::try_from(*number).is_ok());
    assert_eq!(
        accepted.into_iter().collect::<Vec<_>>(),
        [8, 9, 11, 12, 13, 14, 15]
    );
}
