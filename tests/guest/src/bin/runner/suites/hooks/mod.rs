//! What the kernel allows and refuses.

mod code;
mod emulators;
mod filesystems;
mod images;
mod load;
mod location;
mod memory;
mod mounts;
mod overlays;
mod scripts;
mod sleep;
mod writes;

use guest_tests::{Boot, Reach, Suite, Test};

use super::strings;

pub(super) fn essentials() -> Vec<Test> {
    tests![
        code::only_enrolled_programs_run,
        code::a_script_and_its_interpreter_are_both_checked,
        code::the_elf_loader_is_checked,
        code::launching_through_ld_so_is_checked,
        code::only_enrolled_libraries_load,
        code::executable_mappings_are_checked,
        code::mprotect_of_a_file_is_checked,
        code::at_execve_check_gives_the_verdict_of_an_exec,
        code::a_gained_set_user_id_bit_is_refused,
        code::a_memfd_needs_seals_and_an_any_location_record,
        scripts::an_interpreter_is_refused_a_changed_script,
        location::a_copy_move_or_new_link_is_refused,
        location::renaming_a_parent_is_refused,
        writes::a_modified_program_is_refused_until_restored,
        writes::truncation_is_noticed,
        writes::a_mapped_library_can_be_replaced_but_not_written,
    ]
}

pub(super) fn essentials_with_modules() -> Vec<Test> {
    tests![overlays::k3_a_copy_up_changes_no_code]
}

pub(super) fn suite() -> Suite {
    let mut tests = essentials();
    tests.extend(tests![
        code::a_loader_with_no_executable_segment_is_checked,
        scripts::a_file_that_becomes_an_interpreter_counts_as_one,
        memory::a_first_mprotect_passes,
        memory::huge_pages_can_become_code,
        memory::a_jit_compiler_may_share_a_memfd,
        location::c2_swapped_names_are_refused,
        location::c4_odd_names_work,
        location::deep_and_long_paths_work,
        location::c5_bind_mounts_grant_nothing,
        location::user_namespaces_grant_nothing,
        writes::mapping_an_unenrolled_file_blocks_no_writer,
        writes::c1_a_kept_descriptor_changes_no_code,
        filesystems::ext4,
        filesystems::xfs,
        filesystems::btrfs,
        filesystems::btrfs_subvolumes_and_snapshots,
        filesystems::tmpfs,
        filesystems::a_loop_device_that_a_user_can_write_is_untrusted,
        filesystems::c6_a_network_filesystem_must_be_listed,
        filesystems::without_the_cache_every_use_is_hashed,
        images::a_write_beneath_a_mounted_image_is_noticed,
        images::a_replaced_image_stays_as_trusted_as_it_was,
        images::an_erofs_image_is_vetted,
        mounts::a_program_runs_as_soon_as_it_is_mounted,
        mounts::explain_follows_the_mounts_of_its_caller,
        mounts::a_nosuid_disk_waits_to_be_vetted_for_any_location_records,
        mounts::the_daemon_hears_of_a_mount_by_itself,
        mounts::renaming_a_bind_mounts_source_refuses_nothing,
        mounts::the_daemon_keeps_no_mount_busy,
        mounts::a_system_extension_disturbs_nothing,
        overlays::k3_a_copy_up_changes_no_code,
        load::c7_a_blocked_logger_blocks_nothing,
        load::c8_churn_on_one_cpu,
        load::checks_that_interrupt_each_other_keep_their_verdicts,
        load::c16_data_files_are_not_hashed,
        load::c18_a_user_cannot_fill_the_cache,
        #[soak]
        load::c8_soak,
    ]);
    let races = Boot {
        cpus: Some(2),
        tests: tests![
            writes::c3_a_racing_writer_changes_no_code,
            writes::c18_a_refused_writer_starves_nobody,
            #[soak]
            writes::c3_soak,
        ],
        ..Boot::default()
    };
    Suite {
        name: "hooks".into(),
        reach: Reach::Kernels,
        disks_mib: vec![320],
        boots: vec![
            Boot {
                modules: strings(&["xfs", "btrfs", "erofs", "loop", "overlay"]),
                tests,
                ..Boot::default()
            },
            races,
        ],
        ..Suite::default()
    }
}

/// What needs packages or a boot of its own.
pub(super) fn rarities() -> Suite {
    let tests = tests![
        emulators::qemu_user_runs_only_enrolled_code,
        emulators::valgrind_runs_only_enrolled_code,
        sleep::no_digest_outlives_hibernation,
    ];
    Suite {
        name: "rarities".into(),
        reach: Reach::MainInSoak,
        packages: strings(&["qemu-user", "valgrind"]),
        disks_mib: vec![16, 1024],
        boots: vec![Boot {
            tests,
            ..Boot::default()
        }],
        ..Suite::default()
    }
}
