//! Reaches the host's files, mounts, processes and TPM.

pub mod accounts;
pub mod audit;
pub mod background;
mod boltdb;
pub mod boot;
pub mod cgroups;
pub mod child;
pub mod classify;
pub mod clock;
pub mod config;
pub mod confine;
pub mod containers;
pub mod dependencies;
pub mod essentials;
pub mod files;
pub mod filesystems;
pub mod inspect;
mod library_cache;
pub mod logins;
pub mod mount_changes;
pub mod node;
pub mod os_release;
pub mod path_resolver;
pub mod peer;
pub mod processes;
pub mod replace;
pub mod running;
pub mod scan_file;
pub mod storage;
pub mod subordinate;
pub mod sync;
#[expect(unsafe_code, reason = "system calls that rustix lacks")]
pub mod sys;
pub mod systemd;
pub mod tpm;
pub mod units;
