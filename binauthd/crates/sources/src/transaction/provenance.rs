//! What stands behind the records of a transaction.

/// The attribute that says what stood behind a package.
pub(crate) const PROVENANCE: &str = "provenance";
/// The `source` of a record that lets a file run while a diversion moves it.
pub const IN_TRANSIT: &str = "diversion";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// apt had its digest from a signed Release, or dnf, rpm or snapd checked its signature.
    Signed,
    /// The package manager accepted it without a signature.
    Unsigned,
    /// It was named to `binauth enroll`.
    Administrator,
}

impl Provenance {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Signed => "signed",
            Self::Unsigned => "unsigned",
            Self::Administrator => "administrator",
        }
    }
}
