//! Real container runtimes, interpreters and build tools.

mod building;
mod containers;
mod docker;
mod images;
mod interpreters;
mod monitoring;

use guest_tests::{Boot, Reach, Suite, Test};

use super::strings;
pub(super) use images::{IMAGE, PODMAN_RUN};

const PACKAGES: [&str; 14] = [
    "ansible-core",
    "autoconf",
    "containerd",
    "crun",
    "debootstrap",
    "gcc",
    "libc6-dev",
    "make",
    "default-jre-headless",
    "podman",
    "prometheus",
    "python3-venv",
    "runc",
    "uidmap",
];

fn on_the_image(name: &str, tests: Vec<Test>) -> Suite {
    Suite {
        name: name.into(),
        packages: strings(&PACKAGES),
        image_script: include_str!("../../../../../fixtures/workloads-image.sh").into(),
        boots: vec![Boot {
            modules: strings(&["overlay"]),
            tests,
            ..Boot::default()
        }],
        ..Suite::default()
    }
}

/// Leaves [`IMAGE`] enrolled, and in podman's store.
pub(super) fn image_for_podman() -> Vec<Test> {
    tests![
        #[step]
        images::enrol_an_image_for_podman
    ]
}

pub(super) fn essentials() -> Vec<Test> {
    tests![
        #[step]
        images::enrol_an_image_for_containerd,
        containers::k3_no_changed_version_of_an_image_file_runs,
    ]
}

/// What depends on the kernel.
pub(super) fn suite() -> Suite {
    let tests = tests![
        #[step]
        images::k1_loading_an_image_is_never_refused,
        #[step]
        images::an_image_runs_once_it_is_enrolled,
        containers::a_container_runs_only_what_its_image_shipped,
        containers::k3_no_changed_version_of_an_image_file_runs,
        containers::k2_both_runtimes_start_under_podman_and_containerd,
        #[soak]
        containers::k2_twenty_containers_with_each_runtime,
        #[soak]
        containers::a_rootless_container_needs_its_users_profile,
        containers::in_drift_mode_an_image_needs_no_records,
        images::a_revoked_image_no_longer_runs,
        images::an_image_is_revoked_by_any_name_that_it_was_enrolled_under,
        interpreters::python_is_refused_a_changed_script_by_default,
        interpreters::i2_python_takes_only_enrolled_code_whatever_it_holds,
        interpreters::i3_java_takes_only_enrolled_classes_and_compiles_them,
    ];
    Suite {
        reach: Reach::KernelsInSoak,
        ..on_the_image("workloads", tests)
    }
}

pub(super) fn docker() -> Suite {
    let tests = tests![
        #[step]
        docker::load_an_image,
        docker::drift_mode_needs_no_step_at_a_deploy,
        docker::an_image_is_enrolled_from_the_daemon_and_revoked_with_its_containers,
    ];
    Suite {
        reach: Reach::MainInSoak,
        packages: strings(&["docker.io", "docker-cli"]),
        image_script: String::new(),
        ..on_the_image("docker", tests)
    }
}

pub(super) fn tools() -> Suite {
    let tests = tests![
        building::the_shipped_profiles_build_and_run,
        #[soak]
        interpreters::i1_ansible_needs_a_narrow_profile,
        monitoring::prometheus_scrapes_a_hit_rate,
    ];
    on_the_image("tools", tests)
}

pub(super) fn bootstrap() -> Suite {
    let tests = tests![
        #[soak]
        building::debootstrap_works_under_the_build_profile
    ];
    Suite {
        fixture: Some("bootstrap".into()),
        ..on_the_image("bootstrap", tests)
    }
}
