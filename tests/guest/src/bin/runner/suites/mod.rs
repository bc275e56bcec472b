//! The list of suites.

use guest_tests::Suite;

/// Lists functions as tests. `#[step]` or `#[soak]` before one gives it that [`guest_tests::Kind`].
macro_rules! tests {
    (@kind) => { guest_tests::Kind::Test };
    (@kind step) => { guest_tests::Kind::Step };
    (@kind soak) => { guest_tests::Kind::Soak };
    ($($(#[$kind:ident])? $function:path),* $(,)?) => {
        vec![$(guest_tests::Test {
            name: stringify!($function).to_owned(),
            kind: tests!(@kind $($kind)?),
            function: Some($function),
        }),*]
    };
}

mod boots;
mod daemon;
mod fleet;
mod hardening;
mod hooks;
mod installers;
mod kernel_watch;
mod packages;
mod platforms;
mod recovery;
mod service;
mod signed;
mod tpm;
mod trail;
mod unfit;
mod workloads;

pub(crate) fn all() -> Vec<Suite> {
    // The longest first, so that the last guests end together.
    vec![
        fleet::kubernetes::suite(),
        installers::real_ones(),
        workloads::suite(),
        packages::core_packages(),
        hardening::suite(),
        recovery::suite(),
        workloads::tools(),
        workloads::docker(),
        workloads::registry(),
        workloads::podman(),
        workloads::bootstrap(),
        service::suite(),
        packages::transactions(),
        packages::other_tools(),
        packages::ecosystem(),
        hooks::suite(),
        hooks::rarities(),
        boots::resets(),
        boots::switches(),
        boots::lifecycle(),
        installers::suite(),
        trail::suite(),
        signed::suite(),
        tpm::suite(),
        tpm::initramfs(),
        fleet::suite(),
        fleet::node::suite(),
        daemon::suite(),
        kernel_watch::suite(),
        kernel_watch::soak(),
        unfit::suite(),
        platforms::kernel_upgrade(),
        platforms::essentials(),
        platforms::essentials_without_modules(),
        platforms::delivery(),
    ]
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}
