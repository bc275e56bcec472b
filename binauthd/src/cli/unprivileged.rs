//! `binauth unprivileged`: the children that download, or unpack what is not yet verified. Each
//! gives up root before it reads its input.

use std::path::PathBuf;

use binauth_sources::{archive::Archive, download, image, osv, packed, signed::examiner};

use super::output::progress;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Job {
    /// Download a bundle
    Download,
    /// Decompress a bundle
    Gunzip,
    /// Read the signatures of a file
    Examine { file: PathBuf },
    /// List the code in container images
    Image {
        name: String,
        directory: Option<PathBuf>,
    },
    /// List the code in a .deb or an .rpm
    Package {
        #[arg(long)]
        expand_modules: bool,
    },
    /// List the code in a jar, a wheel or a one-file program
    Packed,
    /// Get an image or its signatures from a registry
    Registry,
    /// Unpack a zip archive of advisories
    Unzip,
}

impl Job {
    pub(super) fn run(self) -> anyhow::Result<()> {
        let served = match self {
            Self::Download => download::serve_download(),
            Self::Gunzip => download::serve_gunzip(),
            Self::Examine { file } => examiner::serve(&file),
            Self::Image { name, directory } => {
                image::serve(&name, directory.as_deref(), &progress("Reading"))
            }
            Self::Package { expand_modules } => Archive::serve(expand_modules),
            Self::Packed => packed::serve(),
            Self::Registry => return image::serve_registry(),
            Self::Unzip => osv::serve_unzip(),
        };
        Ok(served?)
    }
}
