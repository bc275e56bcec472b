use super::emulator::Emulator;

#[test]
fn only_the_same_tpm_unseals() {
    let (ours, other) = (Emulator::new(), Emulator::new());
    let sealed = ours.open().seal(b"the secret").unwrap();
    assert!(memchr::memmem::find(&sealed, b"the secret").is_none());
    assert_eq!(ours.open().unseal(&sealed).unwrap(), b"the secret");
    let refusal = other.open().unseal(&sealed).unwrap_err().to_string();
    assert!(refusal.contains("from another TPM"), "{refusal}");
}
