//! What every platform must do, and the way from one platform to another.

mod delivery;
mod upgrade;

use guest_tests::{Boot, Reach, Suite, Test};

use super::{hardening, hooks, strings, trail, workloads};

const PACKAGES: [&str; 8] = [
    "containerd",
    "crun",
    "initramfs-tools",
    "linux-base",
    "podman",
    "rpm",
    "runc",
    "zstd",
];

fn on_the_image(name: &str, reach: Reach, boots: Vec<Boot>) -> Suite {
    Suite {
        name: name.into(),
        reach,
        packages: strings(&PACKAGES),
        boots,
        ..Suite::default()
    }
}

fn with_overlays(tests: Vec<Test>) -> Boot {
    Boot {
        modules: strings(&["overlay"]),
        tests,
        ..Boot::default()
    }
}

/// The core, every setting and containers, in one boot.
pub(super) fn essentials() -> Suite {
    let tests = [
        workloads::essentials(),
        hooks::essentials(),
        trail::essentials(),
        hooks::essentials_with_modules(),
        hardening::essentials_with_modules(),
    ];
    let boot = Boot {
        command_line: hardening::COMMAND_LINE.into(),
        ..with_overlays(tests.into_iter().flatten().collect())
    };
    Suite {
        fixture: Some("kernel".into()),
        ..on_the_image("essentials", Reach::WithModules, vec![boot])
    }
}

/// Without modules there is none to load, and no overlay for containers.
pub(super) fn essentials_without_modules() -> Suite {
    let tests = [
        hooks::essentials(),
        trail::essentials(),
        hardening::essentials_without_modules(),
    ];
    let boot = Boot {
        command_line: hardening::COMMAND_LINE.into(),
        tests: tests.into_iter().flatten().collect(),
        ..Boot::default()
    };
    Suite {
        fixture: Some("kernel".into()),
        ..on_the_image(
            "essentials-without-modules",
            Reach::WithoutModules,
            vec![boot],
        )
    }
}

pub(super) fn delivery() -> Suite {
    let boot = with_overlays(tests![
        delivery::the_image_has_this_architectures_programs,
        delivery::the_rpm_installs_and_enforces,
    ]);
    Suite {
        bare: true,
        rpm: true,
        oci: true,
        ..on_the_image("delivery", Reach::Architectures, vec![boot])
    }
}

pub(super) fn kernel_upgrade() -> Suite {
    let mut before = workloads::image_for_podman();
    before.extend(tests![
        #[step]
        upgrade::start_a_container_and_a_probe,
        #[step]
        upgrade::apt_installs_the_newest_kernel,
    ]);
    let before = Boot {
        series: Some("6.12".into()),
        ..with_overlays(before)
    };
    let after = Boot {
        own_kernel: true,
        own_initramfs: true,
        tests: tests![upgrade::the_new_kernel_runs_the_container_and_nothing_unenrolled],
        ..Boot::default()
    };
    Suite {
        fixture: Some("upgrade".into()),
        ..on_the_image("kernel-upgrade", Reach::MainInSoak, vec![before, after])
    }
}
