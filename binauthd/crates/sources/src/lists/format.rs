//! The formats of lists.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Sha256sum,
    Fapolicyd,
    Santa,
    Keylime,
    Ima,
    Json,
}

impl Format {
    pub const ALL: [Self; 6] = [
        Self::Sha256sum,
        Self::Fapolicyd,
        Self::Santa,
        Self::Keylime,
        Self::Ima,
        Self::Json,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sha256sum => "sha256sum",
            Self::Fapolicyd => "fapolicyd",
            Self::Santa => "santa",
            Self::Keylime => "keylime",
            Self::Ima => "ima",
            Self::Json => "json",
        }
    }
}
