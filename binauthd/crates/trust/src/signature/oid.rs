//! Object identifiers, in dotted form.

pub(super) const DATA: &str = "1.2.840.113549.1.7.1";
pub(super) const SIGNED_DATA: &str = "1.2.840.113549.1.7.2";
pub(super) const CONTENT_TYPE: &str = "1.2.840.113549.1.9.3";
pub(super) const MESSAGE_DIGEST: &str = "1.2.840.113549.1.9.4";
/// Ours, from a UUID as ITU-T X.667 provides.
pub(super) const CLAIMS: &str = "2.25.45819577857219884705187110457696810633";

pub(super) const TIMESTAMP_INFO: &str = "1.2.840.113549.1.9.16.1.4";
pub(super) const TIMESTAMP_TOKEN: &str = "1.2.840.113549.1.9.16.2.14";
pub(super) const AUTHENTICODE_TIMESTAMP_TOKEN: &str = "1.3.6.1.4.1.311.3.3.1";
pub(super) const AUTHENTICODE_CONTENT: &str = "1.3.6.1.4.1.311.2.1.4";
pub(super) const AUTHENTICODE_NESTED: &str = "1.3.6.1.4.1.311.2.4.1";

pub(super) const MD5: &str = "1.2.840.113549.2.5";
pub(super) const SHA1: &str = "1.3.14.3.2.26";
pub(super) const SHA256: &str = "2.16.840.1.101.3.4.2.1";
pub(super) const SHA384: &str = "2.16.840.1.101.3.4.2.2";
pub(super) const SHA512: &str = "2.16.840.1.101.3.4.2.3";

pub(super) const RSA: &str = "1.2.840.113549.1.1.1";
pub(super) const RSA_MD5: &str = "1.2.840.113549.1.1.4";
pub(super) const RSA_SHA1: &str = "1.2.840.113549.1.1.5";
pub(super) const MGF1: &str = "1.2.840.113549.1.1.8";
pub(super) const RSA_PSS: &str = "1.2.840.113549.1.1.10";
pub(super) const RSA_SHA256: &str = "1.2.840.113549.1.1.11";
pub(super) const RSA_SHA384: &str = "1.2.840.113549.1.1.12";
pub(super) const RSA_SHA512: &str = "1.2.840.113549.1.1.13";
pub(super) const ELLIPTIC_CURVE: &str = "1.2.840.10045.2.1";
pub(super) const P256: &str = "1.2.840.10045.3.1.7";
pub(super) const P384: &str = "1.3.132.0.34";
pub(super) const P521: &str = "1.3.132.0.35";
pub(super) const ECDSA_SHA1: &str = "1.2.840.10045.4.1";
pub(super) const ECDSA_SHA256: &str = "1.2.840.10045.4.3.2";
pub(super) const ECDSA_SHA384: &str = "1.2.840.10045.4.3.3";
pub(super) const ECDSA_SHA512: &str = "1.2.840.10045.4.3.4";
pub(super) const ED25519: &str = "1.3.101.112";
pub(super) const ED448: &str = "1.3.101.113";

pub(super) const COMMON_NAME: &str = "2.5.4.3";
pub(super) const ORGANISATION: &str = "2.5.4.10";
pub(super) const ORGANISATIONAL_UNIT: &str = "2.5.4.11";
pub(super) const SUBJECT_KEY_ID: &str = "2.5.29.14";
pub(super) const KEY_USAGE: &str = "2.5.29.15";
pub(super) const SUBJECT_ALT_NAME: &str = "2.5.29.17";
pub(super) const BASIC_CONSTRAINTS: &str = "2.5.29.19";
pub(super) const ISSUING_DISTRIBUTION_POINT: &str = "2.5.29.28";
pub(super) const NAME_CONSTRAINTS: &str = "2.5.29.30";
pub(super) const CRL_DISTRIBUTION_POINTS: &str = "2.5.29.31";
pub(super) const CERTIFICATE_POLICIES: &str = "2.5.29.32";
pub(super) const POLICY_MAPPINGS: &str = "2.5.29.33";
pub(super) const AUTHORITY_KEY_ID: &str = "2.5.29.35";
pub(super) const POLICY_CONSTRAINTS: &str = "2.5.29.36";
pub(super) const EXTENDED_KEY_USAGE: &str = "2.5.29.37";
pub(super) const ANY_USAGE: &str = "2.5.29.37.0";
pub(super) const INHIBIT_ANY_POLICY: &str = "2.5.29.54";
pub(super) const CODE_SIGNING: &str = "1.3.6.1.5.5.7.3.3";
pub(super) const TIME_STAMPING: &str = "1.3.6.1.5.5.7.3.8";

pub(super) const FULCIO_ISSUER_AS_BYTES: &str = "1.3.6.1.4.1.57264.1.1";
pub(super) const FULCIO_ISSUER: &str = "1.3.6.1.4.1.57264.1.8";
