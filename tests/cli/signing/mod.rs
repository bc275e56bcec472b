//! `binauth sign` and `binauth signature verify`, held against other implementations.

mod authenticode;
mod bundles;
mod chains;
mod crls;
mod debian;
mod files;
mod oracles;
mod unsupported;

use std::{
    fs,
    process::{Command, Output},
    sync::Once,
};

use serde_json::Value;
use tempfile::TempDir;

const PKI: &str = include_str!("../../pki.sh");
const SIGN_FILE: &str = "/usr/lib/linux-kbuild-6.1/scripts/sign-file";
const TOOLS: [&str; 7] = [
    "gnutls-bin",
    "linux-kbuild-6.1",
    "openssl",
    "osslsigncode",
    "sbsigntool",
    "xz-utils",
    "zstd",
];

/// A directory with the authority `root`, its signer `vendor`, and an unsigned `program`, `script`
/// and `module.ko`.
struct Lab(TempDir);

impl Lab {
    fn new() -> Self {
        static INSTALLED: Once = Once::new();
        INSTALLED.call_once(|| xtask::setup::apt_install(&TOOLS).unwrap());
        let lab = Self(TempDir::new().unwrap());
        lab.sh(r"authority root; signer vendor root
            cp /bin/echo program
            printf '#!/bin/sh\necho hello\n' >script; chmod +x script
            echo nop | as -o module.ko");
        lab
    }

    /// Runs a script that has `binauth`, `sign` (as `vendor`) and the functions of pki.sh.
    fn try_sh(&self, script: &str) -> Output {
        let prelude = r#"binauth() { "$BINAUTH" "$@"; }
            sign() { binauth sign --key vendor.key --cert vendor.pem "$@"; }"#;
        Command::new("sh")
            .args(["-ec", &[PKI, prelude, script].join("\n")])
            .env("BINAUTH", env!("CARGO_BIN_EXE_binauth"))
            .env("SIGN_FILE", SIGN_FILE)
            .current_dir(&self.0)
            .output()
            .unwrap()
    }

    /// The standard output of a script that must succeed.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let output = self.try_sh(script);
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{script}\n{stdout}{stderr}");
        stdout.trim_end().to_owned()
    }

    #[track_caller]
    fn fails(&self, script: &str, code: i32, message: &str) {
        let output = self.try_sh(script);
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(code), "{script}\n{said}");
        assert!(said.contains(message), "{script}\n{said}");
    }

    #[track_caller]
    fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.sh(script)).unwrap()
    }

    /// The report of `signature verify`, having checked that the exit code agrees with it.
    #[track_caller]
    fn verify(&self, arguments: &str) -> Value {
        let output = self.try_sh(&format!("binauth signature verify --json {arguments}"));
        let report: Value =
            serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        assert_eq!(output.status.code(), Some((report["valid"] != true).into()));
        report
    }

    /// Also checks that the digest and size reported are those of the whole file.
    #[track_caller]
    fn valid(&self, arguments: &str) -> Value {
        let report = self.verify(arguments);
        assert_eq!(report["valid"], true, "{arguments}: {report}");
        let bytes = self.read(report["path"].as_str().unwrap());
        let sha256 = ring::digest::digest(&ring::digest::SHA256, &bytes);
        assert_eq!(report["sha256"], hex::encode(sha256));
        assert_eq!(report["size"], bytes.len());
        report
    }

    /// Returns the fault's detail.
    #[track_caller]
    fn faulty(&self, arguments: &str, fault: &str) -> String {
        let report = self.verify(arguments);
        assert_eq!(report["fault"], fault, "{arguments}: {report}");
        report["detail"].as_str().unwrap().to_owned()
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    /// Takes an ELF file apart, into `content` and `signature`.
    fn split(&self, name: &str) {
        let bytes = self.read(name);
        let rest = bytes
            .strip_suffix(b"~Module signature appended~\n")
            .unwrap();
        let (rest, descriptor) = rest.split_last_chunk::<12>().unwrap();
        let len = u32::from_be_bytes(*descriptor.last_chunk().unwrap());
        let (content, signature) = rest.split_at(rest.len() - len as usize);
        self.write("content", content);
        self.write("signature", signature);
    }
}
