//! Watches the running kernel for changes that are not its own. `docs/kernel-watch.md` says what is
//! watched, and `docs/architecture.md` how.

mod callbacks;
mod checker;
mod confirm;
mod fingerprint;
mod isa;
mod kept;
mod known;
mod kprobes;
mod modules;
mod names;
mod naming;
mod notes;
mod pass;
mod programs;
mod region;
mod registers;
mod report;
mod site;
mod tables;
mod tasks;
#[cfg(test)]
mod tests;
mod view;

pub use checker::{Checker, EarlyModules, earlier_findings, switch_off};
pub use report::{Area, Finding, Kind, NotWatched, Report, Watched};
