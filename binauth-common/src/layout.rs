//! Where the kernel keeps the fields that the hooks read. The daemon fills this in from the running
//! kernel's BTF, so one build serves every kernel.

use bytemuck::{Pod, Zeroable};

use crate::profile::Features;

/// The value of a field that this kernel does not have.
pub const ABSENT: u32 = u32::MAX;

/// Plus a field's index in [`Layout`], this stands in an instruction until the loader puts the value there.
pub const PLACEHOLDER: u32 = 0x7b1a_c000;

macro_rules! layout {
    ($($needed_by:expr => { $($field:ident: $($name:literal)|+,)+ })+) => {
        /// Byte offsets within kernel structures, and values of its enumerators.
        #[derive(Clone, Copy, Debug, Pod, Zeroable)]
        #[repr(C)]
        pub struct Layout {
            $($(pub $field: u32,)+)+
        }

        impl Layout {
            /// Looks up each field by its names, of which a kernel has one or another.
            pub fn resolve(find: impl Fn(&str) -> Option<u32>) -> Self {
                Self {
                    $($($field: [$($name),+].into_iter().find_map(&find).unwrap_or(ABSENT),)+)+
                }
            }

            /// Whether the kernel can run the hooks that were built with the feature `direct`.
            pub fn allows_direct(&self) -> bool {
                ![self.casts_to_void, self.cast, self.preempt_disable, self.preempt_enable].contains(&ABSENT)
            }

            /// The name of a field that one of `features` needs and this kernel lacks.
            pub fn lacks(&self, features: Features) -> Option<&'static str> {
                $($(if self.$field == ABSENT && features.has_any($needed_by) {
                    return Some([$($name),+][0]);
                })+)+
                None
            }
        }
    };
}

// A name is `struct.member`, `bit of struct.member` for a bit field, an enumerator, a system call, or
// `ID of function`.
layout! {
    Features::CORE => {
        binprm_file: "linux_binprm.file",
        binprm_cred: "linux_binprm.cred",
        cred_uid: "cred.uid",
        cred_gid: "cred.gid",
        cred_euid: "cred.euid",
        cred_egid: "cred.egid",
        cred_permitted: "cred.cap_permitted",
        cred_ambient: "cred.cap_ambient",
        cred_user_namespace: "cred.user_ns",
        dentry_sequence: "dentry.d_seq",
        dentry_parent: "dentry.d_parent",
        dentry_name: "dentry.d_name.name",
        dentry_name_length: "dentry.d_name.len",
        dentry_inode: "dentry.d_inode",
        dentry_superblock: "dentry.d_sb",
        file_mode: "file.f_mode",
        file_inode: "file.f_inode",
        file_dentry: "file.f_path.dentry",
        iattr_valid: "iattr.ia_valid",
        iattr_size: "iattr.ia_size",
        inode_mode: "inode.i_mode",
        inode_owner: "inode.i_uid",
        inode_group: "inode.i_gid",
        inode_flags: "inode.i_flags",
        inode_superblock: "inode.i_sb",
        inode_number: "inode.i_ino",
        inode_links: "inode.i_nlink",
        inode_device: "inode.i_rdev",
        inode_size: "inode.i_size",
        inode_writers: "inode.i_writecount",
        inode_readers: "inode.i_readcount",
        shmem_inode: "shmem_inode_info.vfs_inode",
        shmem_seals: "shmem_inode_info.seals",
        superblock_device: "super_block.s_dev",
        superblock_flags: "super_block.s_flags",
        superblock_magic: "super_block.s_magic",
        superblock_root: "super_block.s_root",
        superblock_user_namespace: "super_block.s_user_ns",
        user_namespace_level: "user_namespace.level",
        vma_file: "vm_area_struct.vm_file",
        vma_flags: "vm_area_struct.vm_flags",
        task_cred: "task_struct.cred",
        task_memory: "task_struct.mm",
        task_parent: "task_struct.real_parent",
        task_pid: "task_struct.tgid",
        task_name: "task_struct.comm",
        task_reads: "task_struct.ioac.syscr",
        task_cgroups: "task_struct.cgroups",
        memory_exe: "mm_struct.exe_file",
        cgroups_unified: "css_set.dfl_cgrp",
        cgroup_node: "cgroup.kn",
        cgroup_level: "cgroup.level",
        cgroup_ancestors: "cgroup.ancestors",
        node_name: "kernfs_node.name",
        node_id: "kernfs_node.id",
        node_mode: "kernfs_node.mode",
        node_attributes: "kernfs_node.iattr",
        node_attributes_owner: "kernfs_iattrs.ia_uid",
        cred_groups: "cred.group_info",
        groups_count: "group_info.ngroups",
        groups_ids: "group_info.gid",
        file_flags: "file.f_flags",
        file_private: "file.private_data",
        inode_generation: "inode.i_generation",
        memory_arguments: "mm_struct.arg_start",
        memory_arguments_end: "mm_struct.arg_end",
        registers_call: "pt_regs.orig_ax" | "pt_regs.syscallno",
        registers_second: "pt_regs.si" | "pt_regs.regs[1]",
        registers_third: "pt_regs.dx" | "pt_regs.regs[2]",
        call_execve: "SYS_execve",
        call_execveat: "SYS_execveat",
        task_signals: "task_struct.signal",
        signals_terminal: "signal_struct.tty",
        terminal_name: "tty_struct.name",
        task_thread: "task_struct.pid",
        task_start: "task_struct.start_time",
        task_boot_start: "task_struct.start_boottime",
        task_execs: "task_struct.self_exec_id",
        task_parent_execs: "task_struct.parent_exec_id",
        task_in_execve: "bit of task_struct.in_execve",
        task_ids: "task_struct.thread_pid",
        ids_first_namespace: "pid.numbers[0].ns",
        pid_namespace_init: "pid_namespace.child_reaper",
        task_directories: "task_struct.fs",
        directories_root: "fs_struct.root.dentry",
        task_namespaces: "task_struct.nsproxy",
        namespaces_mounts: "nsproxy.mnt_ns",
        file_mount: "file.f_path.mnt",
        mount_public: "mount.mnt",
        mount_root: "mount.mnt.mnt_root",
        mount_flags: "mount.mnt.mnt_flags",
        mount_parent: "mount.mnt_parent",
        mount_point: "mount.mnt_mountpoint",
        mount_master: "mount.mnt_master",
        mount_namespace: "mount.mnt_ns",
        namespace_owner: "mnt_namespace.user_ns",
    }
    Features::KERNEL => {
        reading_module: "READING_MODULE",
        reading_kexec_image: "READING_KEXEC_IMAGE",
        reading_kexec_initramfs: "READING_KEXEC_INITRAMFS",
        loading_module: "LOADING_MODULE",
        loading_kexec_image: "LOADING_KEXEC_IMAGE",
        task_files: "task_struct.files",
        files_next: "files_struct.next_fd",
        files_table: "files_struct.fdt",
        table_files: "fdtable.fd",
    }
    Features::SCRIPTS.union(Features::CHANGED_SCRIPTS) => {
        task_lookup: "task_struct.nameidata",
        lookup_filename: "nameidata.name",
        filename_text: "filename.name",
    }
    Features::SCRIPTS => {
        registers_first: "pt_regs.di" | "pt_regs.orig_x0",
        call_read: "SYS_read",
    }
    Features::MEMORY => {
        vma_anonymous: "vm_area_struct.anon_vma",
        memory_heap_end: "mm_struct.brk",
        task_personality: "task_struct.personality",
        qstr_name: "qstr.name",
    }
    Features::RAW_MEMORY.union(Features::SEAL) => {
        lockdown_memory: "LOCKDOWN_DEV_MEM",
        lockdown_ports: "LOCKDOWN_IOPORT",
        lockdown_registers: "LOCKDOWN_MSR",
        lockdown_core: "LOCKDOWN_KCORE",
        lockdown_kprobes: "LOCKDOWN_KPROBES",
        lockdown_perf: "LOCKDOWN_PERF",
        lockdown_bpf_read: "LOCKDOWN_BPF_READ_KERNEL",
    }
    Features::SEAL => {
        task_ptrace: "task_struct.ptrace",
        path_mount: "path.mnt",
        mount_id: "mount.mnt_id",
        mount_group: "mount.mnt_group_id",
        namespace_number: "mnt_namespace.ns.inum",
        map_name: "bpf_map.name",
    }
    Features::OVERLAY => {
        overlay_inode: "ovl_inode.vfs_inode",
        overlay_flags: "ovl_inode.flags",
        overlay_upper: "ovl_inode.__upperdentry",
        overlay_upper_data: "OVL_UPPERDATA",
    }
    Features::EXEC_CHECK => {
        binprm_is_check: "bit of linux_binprm.is_check",
    }
    // A kernel that lacks one of these does not need it.
    Features::NONE => {
        casts_to_void: "BPF_FEAT_RDONLY_CAST_TO_VOID",
        cast: "ID of bpf_rdonly_cast",
        preempt_disable: "ID of bpf_preempt_disable",
        preempt_enable: "ID of bpf_preempt_enable",
        task_login_uid: "task_struct.loginuid",
        task_session: "task_struct.sessionid",
        reading_compressed_module: "READING_MODULE_COMPRESSED",
        backing_dentry: "backing_file.user_path.dentry",
        backing_mount: "backing_file.user_path.mnt",
        overlay_real_file: "ovl_file.realfile",
        overlay_lower: "ovl_inode.lowerpath.dentry",
        overlay_layers: "ovl_inode.oe",
        layers_count: "ovl_entry.__numlower",
        layers_first_lower: "ovl_entry.__lowerstack[0].dentry",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_field_counts_only_against_those_that_need_it() {
        let layout = Layout::resolve(|name| (name != "nameidata.name").then_some(0));
        assert_eq!(layout.lacks(Features::SCRIPTS), Some("nameidata.name"));
        assert_eq!(layout.lacks(Features::CORE.union(Features::MEMORY)), None);
    }

    #[test]
    fn a_field_is_found_under_any_of_its_names() {
        let layout = Layout::resolve(|name| (name == "pt_regs.orig_x0").then_some(272));
        assert_eq!(
            (layout.registers_first, layout.registers_call),
            (272, ABSENT)
        );
    }
}
