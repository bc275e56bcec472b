//! Real container runtimes, interpreters and build tools.

mod building;
mod containers;
mod docker;
mod images;
mod interpreters;
mod monitoring;
mod podman;
mod registry;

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

const RUNTIMES: [&str; 12] = [
    "buildah",
    "busybox-static",
    "catatonit",
    "cosign",
    "crun",
    "docker-buildx",
    "docker-cli",
    "docker-registry",
    "docker.io",
    "podman",
    "skopeo",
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
        containers::a_container_runs_its_own_image_alone,
        #[soak]
        containers::containers_start_whatever_becomes_of_the_daemon,
        #[soak]
        images::an_image_is_pruned_once_no_runtime_has_it,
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

fn with_all_runtimes(name: &str, tests: Vec<Test>) -> Suite {
    Suite {
        reach: Reach::MainInSoak,
        packages: strings(&RUNTIMES),
        image_script: "systemctl disable docker.service docker.socket docker-registry.service"
            .into(),
        ..on_the_image(name, tests)
    }
}

pub(super) fn docker() -> Suite {
    let tests = tests![
        #[step]
        docker::load_an_image,
        docker::a_container_that_no_profile_covers_is_told_so,
        docker::drift_mode_needs_no_step_at_a_deploy,
        docker::an_image_is_enrolled_from_the_daemon_and_revoked_with_its_containers,
        docker::buildkit_builds_under_the_shipped_profile,
        docker::buildkits_probes_raise_no_event,
        docker::a_moved_store_and_the_containerd_store_work,
    ];
    with_all_runtimes("docker", tests)
}

pub(super) fn podman() -> Suite {
    let tests = tests![
        #[step]
        images::enrol_an_image_for_podman,
        podman::a_pod_needs_no_record_of_its_pause_image,
        podman::drift_mode_holds_in_a_moved_store,
        podman::a_process_that_runs_a_copy_is_never_stopped,
        podman::drift_mode_takes_no_overlaid_volume_for_an_image,
        podman::any_user_runs_rootless_containers_with_one_setting,
        podman::buildah_builds_under_the_shipped_profile,
        podman::busybox_is_an_interpreter_only_as_a_shell,
    ];
    with_all_runtimes("podman", tests)
}

pub(super) fn registry() -> Suite {
    let tests = tests![
        #[step]
        registry::start_a_registry,
        registry::an_image_is_enrolled_from_a_registry,
        registry::a_signed_image_is_enrolled_before_its_first_process,
        registry::an_identity_is_held_against_its_trust_root,
    ];
    with_all_runtimes("registry", tests)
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
