//! The fields of kernel structures that the hooks read.

use super::{Typed, Untyped, placeholder};

pub enum AnonymousPages {}
pub enum Binprm {}
pub enum BpfAttributes {}
pub enum BpfMap {}
pub enum Cgroup {}
pub enum CgroupSet {}
pub enum Cred {}
pub enum Dentry {}
pub enum Directories {}
pub enum File {}
pub enum FileTable {}
pub enum Filename {}
pub enum Files {}
pub enum Groups {}
pub enum Iattr {}
pub enum Inode {}
pub enum KernfsAttributes {}
pub enum KernfsNode {}
pub enum Lookup {}
pub enum Memory {}
pub enum Mount {}
pub enum MountNamespace {}
pub enum Namespaces {}
pub enum OverlayLayers {}
pub enum Path {}
pub enum PidNamespace {}
pub enum ProcessIds {}
pub enum PublicMount {}
pub enum Qstr {}
pub enum Registers {}
pub enum Signals {}
pub enum Superblock {}
pub enum Task {}
pub enum Terminal {}
pub enum UserNamespace {}
pub enum Vma {}

macro_rules! fields {
    ($($pointer:ty { $($name:ident: $kind:ty = $field:ident,)+ })+) => {
        $(impl $pointer {
            $(#[inline(always)]
            pub fn $name(self) -> $kind {
                self.field::<_, { placeholder!($field) }>()
            })+
        })+
    };
}

fields! {
    Typed<Binprm> {
        file: Typed<File> = binprm_file,
        cred: Typed<Cred> = binprm_cred,
    }
    Typed<Cred> {
        uid: u32 = cred_uid,
        gid: u32 = cred_gid,
        euid: u32 = cred_euid,
        egid: u32 = cred_egid,
    }
    Untyped<Cred> {
        uid: u32 = cred_uid,
        gid: u32 = cred_gid,
        euid: u32 = cred_euid,
        egid: u32 = cred_egid,
        user_namespace: Untyped<UserNamespace> = cred_user_namespace,
        permitted: u64 = cred_permitted,
        ambient: u64 = cred_ambient,
        groups: Untyped<Groups> = cred_groups,
    }
    Untyped<Groups> {
        count: u32 = groups_count,
    }
    Typed<Dentry> {
        sequence: u32 = dentry_sequence,
        parent: Typed<Dentry> = dentry_parent,
    }
    Untyped<Dentry> {
        sequence: u32 = dentry_sequence,
        parent: Untyped<Dentry> = dentry_parent,
        name: Untyped<u8> = dentry_name,
        name_length: u32 = dentry_name_length,
        inode: Untyped<Inode> = dentry_inode,
        superblock: Untyped<Superblock> = dentry_superblock,
    }
    Typed<File> {
        mode: u32 = file_mode,
        flags: u32 = file_flags,
        typed_inode: Typed<Inode> = file_inode,
        dentry: Typed<Dentry> = file_dentry,
        public_mount: Typed<PublicMount> = file_mount,
    }
    Untyped<File> {
        mode: u32 = file_mode,
        inode: Untyped<Inode> = file_inode,
        dentry: Untyped<Dentry> = file_dentry,
        public_mount: Untyped<PublicMount> = file_mount,
    }
    Typed<Iattr> {
        valid: u32 = iattr_valid,
        size: u64 = iattr_size,
    }
    Typed<Inode> {
        mode: u16 = inode_mode,
        owner: u32 = inode_owner,
        group: u32 = inode_group,
        number: u64 = inode_number,
        size: u64 = inode_size,
        superblock: Typed<Superblock> = inode_superblock,
    }
    Typed<Superblock> {
        flags: u64 = superblock_flags,
        magic: u64 = superblock_magic,
    }
    Untyped<Inode> {
        mode: u16 = inode_mode,
        owner: u32 = inode_owner,
        flags: u32 = inode_flags,
        superblock: Untyped<Superblock> = inode_superblock,
        number: u64 = inode_number,
        generation: u32 = inode_generation,
        links: u32 = inode_links,
        special_device: u32 = inode_device,
        size: u64 = inode_size,
        writers: i32 = inode_writers,
        readers: i32 = inode_readers,
    }
    Untyped<Superblock> {
        device: u32 = superblock_device,
        flags: u64 = superblock_flags,
        magic: u64 = superblock_magic,
        root: Untyped<Dentry> = superblock_root,
        user_namespace: Untyped<UserNamespace> = superblock_user_namespace,
    }
    Untyped<UserNamespace> {
        level: i32 = user_namespace_level,
    }
    Typed<Vma> {
        file: Typed<File> = vma_file,
        flags: u64 = vma_flags,
        anonymous_pages: Typed<AnonymousPages> = vma_anonymous,
    }
    Typed<Task> {
        memory: Typed<Memory> = task_memory,
        reads: u64 = task_reads,
        thread: u32 = task_thread,
        start: u64 = task_start,
        execs: u64 = task_execs,
        personality: u32 = task_personality,
        ptrace: u32 = task_ptrace,
    }
    Typed<Memory> {
        heap_end: u64 = memory_heap_end,
        arguments: u64 = memory_arguments,
        exe: Typed<File> = memory_exe,
    }
    Typed<Registers> {
        call: u32 = registers_call,
        first: u64 = registers_first,
        second: u64 = registers_second,
        third: u64 = registers_third,
    }
    Untyped<Task> {
        cred: Untyped<Cred> = task_cred,
        memory: Untyped<Memory> = task_memory,
        parent: Untyped<Task> = task_parent,
        pid: u32 = task_pid,
        boot_start: u64 = task_boot_start,
        execs: u64 = task_execs,
        parent_execs: u64 = task_parent_execs,
        cgroups: Untyped<CgroupSet> = task_cgroups,
        lookup: Untyped<Lookup> = task_lookup,
        files: Untyped<Files> = task_files,
        ids: Untyped<ProcessIds> = task_ids,
        directories: Untyped<Directories> = task_directories,
        namespaces: Untyped<Namespaces> = task_namespaces,
        signals: Untyped<Signals> = task_signals,
        login_uid: u32 = task_login_uid,
        session: u32 = task_session,
    }
    Untyped<Signals> {
        terminal: Untyped<Terminal> = signals_terminal,
    }
    Untyped<ProcessIds> {
        first_namespace: Untyped<PidNamespace> = ids_first_namespace,
    }
    Untyped<PidNamespace> {
        init: Untyped<Task> = pid_namespace_init,
    }
    Untyped<Directories> {
        root: Untyped<Dentry> = directories_root,
    }
    Untyped<Namespaces> {
        mounts: Untyped<MountNamespace> = namespaces_mounts,
    }
    Untyped<OverlayLayers> {
        count: u32 = layers_count,
        first_lower: Untyped<Dentry> = layers_first_lower,
    }
    Untyped<Lookup> {
        filename: Untyped<Filename> = lookup_filename,
    }
    Untyped<Filename> {
        text: Untyped<u8> = filename_text,
    }
    Untyped<Files> {
        table: Untyped<FileTable> = files_table,
        next_descriptor: u32 = files_next,
    }
    Untyped<FileTable> {
        files: Untyped<Untyped<File>> = table_files,
    }
    Untyped<Qstr> {
        name: Untyped<u8> = qstr_name,
    }
    Untyped<Path> {
        mount: Untyped<PublicMount> = path_mount,
    }
    Untyped<Mount> {
        id: u32 = mount_id,
        group: u32 = mount_group,
        parent: Untyped<Mount> = mount_parent,
        point: Untyped<Dentry> = mount_point,
        root: Untyped<Dentry> = mount_root,
        flags: u32 = mount_flags,
        master: Untyped<Mount> = mount_master,
        namespace: Untyped<MountNamespace> = mount_namespace,
    }
    Untyped<MountNamespace> {
        number: u32 = namespace_number,
        owner: Untyped<UserNamespace> = namespace_owner,
    }
    Untyped<Memory> {
        exe: Untyped<File> = memory_exe,
        arguments: Untyped<u8> = memory_arguments,
        arguments_end: u64 = memory_arguments_end,
    }
    Untyped<CgroupSet> {
        unified: Untyped<Cgroup> = cgroups_unified,
    }
    Untyped<Cgroup> {
        node: Untyped<KernfsNode> = cgroup_node,
        level: u32 = cgroup_level,
    }
    Untyped<KernfsNode> {
        name: Untyped<u8> = node_name,
        id: u64 = node_id,
        mode: u16 = node_mode,
        attributes: Untyped<KernfsAttributes> = node_attributes,
    }
    Untyped<KernfsAttributes> {
        owner: u32 = node_attributes_owner,
    }
}
