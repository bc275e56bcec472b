//! The fields of kernel structures that the hooks read.

use super::{Typed, Untyped, offset};

pub enum Binprm {}
pub enum Cgroup {}
pub enum CgroupSet {}
pub enum Cred {}
pub enum Dentry {}
pub enum File {}
pub enum Iattr {}
pub enum Inode {}
pub enum KernfsNode {}
pub enum Memory {}
pub enum Superblock {}
pub enum Task {}
pub enum UserNamespace {}
pub enum Vma {}

macro_rules! fields {
    ($($pointer:ty { $($name:ident: $kind:ty = $field:ident,)+ })+) => {
        $(impl $pointer {
            $(#[inline(always)]
            pub fn $name(self) -> $kind {
                self.load(offset!($field))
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
        user_namespace: Typed<UserNamespace> = cred_user_namespace,
    }
    Untyped<Cred> {
        permitted: u64 = cred_permitted,
        ambient: u64 = cred_ambient,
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
        typed_inode: Typed<Inode> = file_inode,
        dentry: Typed<Dentry> = file_dentry,
    }
    Untyped<File> {
        dentry: Untyped<Dentry> = file_dentry,
    }
    Typed<Iattr> {
        valid: u32 = iattr_valid,
    }
    Typed<Inode> {
        mode: u16 = inode_mode,
        owner: u32 = inode_owner,
        group: u32 = inode_group,
    }
    Untyped<Inode> {
        mode: u16 = inode_mode,
        owner: u32 = inode_owner,
        flags: u32 = inode_flags,
        superblock: Untyped<Superblock> = inode_superblock,
        number: u64 = inode_number,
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
    }
    Typed<Task> {
        cred: Typed<Cred> = task_cred,
    }
    Untyped<Task> {
        memory: Untyped<Memory> = task_memory,
        parent: Untyped<Task> = task_parent,
        pid: u32 = task_pid,
        reads: u64 = task_reads,
        cgroups: Untyped<CgroupSet> = task_cgroups,
    }
    Untyped<Memory> {
        exe: Untyped<File> = memory_exe,
    }
    Untyped<CgroupSet> {
        unified: Untyped<Cgroup> = cgroups_unified,
    }
    Untyped<Cgroup> {
        node: Untyped<KernfsNode> = cgroup_node,
    }
    Untyped<KernfsNode> {
        name: Untyped<u8> = node_name,
    }
}

impl Typed<File> {
    #[inline(always)]
    pub fn inode(self) -> Untyped<Inode> {
        self.typed_inode().untyped()
    }

    #[inline(always)]
    pub fn is_for_writing(self) -> bool {
        const FMODE_WRITE: u32 = 0x2;
        self.mode() & FMODE_WRITE != 0
    }
}

impl Typed<Iattr> {
    #[inline(always)]
    pub fn sets_size(self) -> bool {
        const ATTR_SIZE: u32 = 1 << 3;
        self.valid() & ATTR_SIZE != 0
    }

    #[inline(always)]
    pub fn is_through_file(self) -> bool {
        const ATTR_FILE: u32 = 1 << 13;
        self.valid() & ATTR_FILE != 0
    }
}

impl Typed<Vma> {
    #[inline(always)]
    pub fn is_executable(self) -> bool {
        const VM_EXEC: u64 = 0x4;
        self.flags() & VM_EXEC != 0
    }
}

impl Untyped<Inode> {
    const TYPE: u16 = 0o170_000;

    #[inline(always)]
    pub fn is_regular(self) -> bool {
        self.mode() & Self::TYPE == 0o100_000
    }

    /// `/dev/zero`, or what the kernel puts behind System V and shared anonymous memory.
    #[inline(always)]
    pub fn is_plain_memory(self) -> bool {
        const S_PRIVATE: u32 = 1 << 9;
        const DEV_ZERO: u32 = 1 << 20 | 5;
        if self.mode() & Self::TYPE == 0o020_000 {
            self.special_device() == DEV_ZERO
        } else {
            self.flags() & S_PRIVATE != 0 && self.superblock().is_internal()
        }
    }

    /// Whether IMA may hold a digest of this inode.
    #[inline(always)]
    pub fn is_known_to_ima(self) -> bool {
        const S_IMA: u32 = 1 << 10;
        self.flags() & S_IMA != 0
    }

    #[inline(always)]
    pub fn only_root_writes(self) -> bool {
        self.owner() == 0 && self.mode() & 0o022 == 0
    }

    /// For a tmpfs inode: whether it is sealed against writing, growing and shrinking.
    #[inline(always)]
    pub fn is_sealed(self) -> bool {
        const SEALS: u32 = 0x2 | 0x4 | 0x8;
        self.load::<u32>(offset!(shmem_seals).wrapping_sub(offset!(shmem_inode))) & SEALS == SEALS
    }
}

impl Untyped<Superblock> {
    /// Mounted by the kernel for itself, as the home of memfds is.
    #[inline(always)]
    pub fn is_internal(self) -> bool {
        const SB_KERNMOUNT: u64 = 1 << 22;
        self.flags() & SB_KERNMOUNT != 0
    }

    #[inline(always)]
    pub fn is_tmpfs(self) -> bool {
        self.magic() == 0x0102_1994
    }
}

impl Untyped<Task> {
    #[inline(always)]
    pub fn name(self) -> Untyped<u8> {
        Untyped::at(self.address().wrapping_add(offset!(task_name)))
    }
}
