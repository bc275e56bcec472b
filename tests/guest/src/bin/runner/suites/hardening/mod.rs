//! Profiles, and the settings that close the other ways in. Each way is shown open, and then closed.

mod everything;
mod identity;
mod kernel;
mod memory;
mod profiles;
mod sandboxes;
mod seal;
mod shells;
mod together;

use guest_tests::{Boot, Reach, Suite, Test};

use super::strings;

/// Debian's newer kernels close /proc/PID/mem themselves, unless they are booted with this.
pub(super) const COMMAND_LINE: &str = "proc_mem.force_override=always";

/// It leaves the host sealed.
pub(super) fn essentials_with_modules() -> Vec<Test> {
    tests![
        together::a_module_loads_once_it_is_enrolled,
        together::every_setting_shuts_its_way_in,
    ]
}

/// The same, with kexec to show the `kernel` setting.
pub(super) fn essentials_without_modules() -> Vec<Test> {
    tests![
        together::a_kernel_is_kexeced_once_it_is_enrolled,
        together::every_setting_shuts_its_way_in,
    ]
}

pub(super) fn suite() -> Suite {
    let first = tests![
        sandboxes::only_enrolled_code_runs_in_a_sandbox,
        #[soak]
        sandboxes::only_enrolled_code_runs_under_each_option_alone,
        profiles::a_record_can_be_for_users_and_groups,
        profiles::a_unit_has_its_profile_and_mode_from_the_start,
        #[soak]
        profiles::a_unit_that_binds_nothing_is_named,
        profiles::a_user_cannot_name_a_cgroup_into_a_profile,
        profiles::a_workspace_is_for_those_whom_the_profile_names,
        memory::no_injected_code_runs_but_a_jit_compilers,
        memory::executable_stacks_and_text_relocations_are_refused,
        kernel::only_enrolled_modules_load,
        kernel::a_module_that_could_take_over_needs_an_exception,
        kernel::only_enrolled_kernels_are_kexeced,
        kernel::tracing_programs_and_raw_memory_can_be_closed,
        shells::shells_take_only_enrolled_commands_and_any_data,
        shells::a_pinned_file_opens_only_as_enrolled,
        #[step]
        seal::root_can_undo_everything_until_the_host_is_sealed,
        seal::only_a_signature_changes_a_sealed_host,
        #[step]
        everything::turn_every_setting_on,
    ];
    let boots = vec![
        Boot {
            command_line: COMMAND_LINE.into(),
            modules: strings(&["binfmt_misc", "loop", "overlay"]),
            tests: first,
            ..Boot::default()
        },
        Boot {
            tests: tests![everything::the_host_boots_and_runs_apt_with_every_setting_on],
            ..Boot::default()
        },
        Boot {
            command_line: "binauth=audit".into(),
            tests: tests![seal::the_boot_switch_lifts_the_seal],
            ..Boot::default()
        },
    ];
    Suite {
        name: "hardening".into(),
        reach: Reach::KernelsInSoak,
        fixture: Some("kernel".into()),
        downloads: strings(&["cron", "cron-daemon-common", "sensible-utils"]),
        boots,
        ..Suite::default()
    }
}
