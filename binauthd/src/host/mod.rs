//! Facts about the running host.

pub(crate) mod accounts;
mod bolt;
pub(crate) mod boot;
pub(crate) mod cgroups;
pub(crate) mod containers;
pub(crate) mod dependencies;
pub(crate) mod essentials;
pub(crate) mod file;
pub(crate) mod filesystems;
pub(crate) mod fitness;
pub(crate) mod installed_kernel;
pub(crate) mod kernel_config;
mod library_cache;
pub(crate) mod node;
pub(crate) mod peer;
pub(crate) mod processes;
pub(crate) mod running;
pub(crate) mod service;
pub(crate) mod units;
