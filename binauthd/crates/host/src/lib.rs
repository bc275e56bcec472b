//! Reaches the host's files, mounts, processes and TPM.

pub mod accounts;
mod bolt;
pub mod boot;
pub mod cgroups;
pub mod child;
pub mod classify;
pub mod clock;
pub mod config;
pub mod confine;
pub mod containers;
pub mod dependencies;
pub mod disk;
pub mod essentials;
pub mod file;
pub mod files;
pub mod filesystems;
pub mod layout;
mod library_cache;
pub mod node;
pub mod os_release;
pub mod peer;
pub mod processes;
pub mod replace;
pub mod running;
pub mod service;
pub mod sync;
#[expect(unsafe_code, reason = "system calls that rustix lacks")]
pub mod sys;
pub mod tpm;
pub mod units;
