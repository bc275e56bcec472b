//! Where the kernel keeps the fields that the hooks read. The daemon fills this in from the running
//! kernel's BTF, so one build serves every kernel.

use bytemuck::{Pod, Zeroable};

macro_rules! layout {
    ($($field:ident: $($path:literal)|+,)+) => {
        /// Byte offsets within kernel structures.
        #[derive(Clone, Copy, Debug, Pod, Zeroable)]
        #[repr(C)]
        pub struct Layout {
            $(pub $field: u32,)+
        }

        impl Layout {
            pub const UNSET: Self = Self { $($field: 0,)+ };

            /// Looks up each field by its `struct.member` names, of which kernels have one or
            /// another. Fails with the name of a field that this kernel lacks.
            pub fn resolve(offset_of: impl Fn(&str) -> Option<u32>) -> Result<Self, &'static str> {
                Ok(Self {
                    $($field: [$($path),+].into_iter().find_map(&offset_of).ok_or([$($path),+][0])?,)+
                })
            }
        }
    };
}

layout! {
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
    node_name: "kernfs_node.name",
}
