//! What the fields of kernel structures mean.

use binauth_common::{layout::ABSENT, mix};

use super::{Typed, Untyped, constant, current_task, fields::*, instance, offset, word_of};

const FILE_TYPE: u16 = 0o170_000;
const REGULAR: u16 = 0o100_000;
const PROC_MAGIC: u64 = 0x9fa0;
const SB_KERNMOUNT: u64 = 1 << 22;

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

    /// Not for writing, and not the open that exec makes.
    #[inline(always)]
    pub fn is_only_for_reading(self) -> bool {
        const FMODE_EXEC: u32 = 0x20;
        !self.is_for_writing() && self.flags() & FMODE_EXEC == 0
    }

    #[inline(always)]
    pub fn is_on_proc(self) -> bool {
        self.typed_inode().superblock().magic() == PROC_MAGIC
    }

    /// As for an untyped file, but quick for one on a disk.
    #[inline(always)]
    pub fn is_plain_memory(self) -> bool {
        let inode = self.typed_inode();
        (!inode.is_regular() || inode.superblock().flags() & SB_KERNMOUNT != 0)
            && self.untyped().is_plain_memory()
    }
}

impl Untyped<File> {
    /// For a file beneath an overlay, the overlay's dentry.
    #[inline(always)]
    pub fn dentry_as_opened(self) -> Untyped<Dentry> {
        // `FMODE_BACKING` moves between versions. This flag does not, but other files that the
        // kernel opens for itself have it too.
        const FMODE_NOACCOUNT: u32 = 1 << 29;
        if constant!(backing_dentry) != ABSENT && self.mode() & FMODE_NOACCOUNT != 0 {
            let dentry: Untyped<Dentry> = self.load(offset!(backing_dentry));
            if dentry.superblock().is_overlay() {
                return dentry;
            }
        }
        self.dentry()
    }

    /// The mount that goes with [`Self::dentry_as_opened`].
    #[inline(always)]
    pub fn mount_as_opened(self) -> Untyped<Mount> {
        if constant!(backing_mount) == ABSENT || self.dentry_as_opened() == self.dentry() {
            self.public_mount().mount()
        } else {
            self.load::<Untyped<PublicMount>>(offset!(backing_mount))
                .mount()
        }
    }

    /// `/dev/zero`, or what the kernel puts behind System V, shared and huge anonymous memory.
    #[inline(always)]
    pub fn is_plain_memory(self) -> bool {
        const S_PRIVATE: u32 = 1 << 9;
        const DEV_ZERO: u32 = 1 << 20 | 5;
        let inode = self.inode();
        if inode.mode() & FILE_TYPE == 0o020_000 {
            return inode.special_device() == DEV_ZERO;
        }
        // No caller can choose this name, as a memfd's starts with "memfd:".
        inode.superblock().is_internal()
            && (inode.flags() & S_PRIVATE != 0
                || self.dentry().name_start() == const { word_of(b"anon_hug") })
    }

    #[inline(always)]
    pub fn is_memfd(self) -> bool {
        self.inode().superblock().is_internal()
            && self.dentry().name().word(0, 6) == const { word_of(b"memfd:") }
    }

    /// For an overlay's file: the file beneath, as chosen when it was opened.
    #[inline(always)]
    pub fn real(self) -> Self {
        let private: Self = self.load(offset!(file_private));
        if constant!(overlay_real_file) == ABSENT {
            private
        } else {
            private.load(offset!(overlay_real_file))
        }
    }
}

impl Typed<Binprm> {
    /// Whether the caller only asks, with `AT_EXECVE_CHECK`.
    #[inline(always)]
    pub fn is_check(self) -> bool {
        self.bit(offset!(binprm_is_check))
    }
}

impl Untyped<Dentry> {
    /// The first eight bytes of its name, padded with zeros.
    #[inline(always)]
    pub fn name_start(self) -> u64 {
        self.name().word(0, self.name_length())
    }
}

impl Typed<Inode> {
    #[inline(always)]
    pub fn is_regular(self) -> bool {
        self.mode() & FILE_TYPE == REGULAR
    }

    /// A regular file that only root can open.
    #[inline(always)]
    pub fn is_private_file(self) -> bool {
        self.mode() & (FILE_TYPE | 0o077) == REGULAR && self.owner() == 0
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

    #[inline(always)]
    pub fn is_shared(self) -> bool {
        const VM_MAYSHARE: u64 = 0x80;
        self.flags() & VM_MAYSHARE != 0
    }
}

impl Untyped<Inode> {
    #[inline(always)]
    pub fn is_regular(self) -> bool {
        self.mode() & FILE_TYPE == REGULAR
    }

    #[inline(always)]
    pub fn is_directory(self) -> bool {
        self.mode() & FILE_TYPE == 0o040_000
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

    /// Tells this inode from all others, even after it was evicted and read again.
    #[inline(always)]
    pub fn identity(self) -> u64 {
        let key = instance(|instance| &instance.tag_key);
        let origin = u64::from(self.superblock().device()) << 32 | u64::from(self.generation());
        mix(mix(key, self.number(), key), origin, key)
    }

    /// For an overlay's inode: its dentry in the writable layer, or null.
    #[inline(always)]
    pub fn upper(self) -> Untyped<Dentry> {
        self.load(offset!(overlay_upper).wrapping_sub(offset!(overlay_inode)))
    }

    /// For an overlay's inode: its dentry in the topmost lower layer that has one, or null.
    #[inline(always)]
    pub fn lower(self) -> Untyped<Dentry> {
        let field = |offset: u64| offset.wrapping_sub(offset!(overlay_inode));
        if constant!(overlay_lower) == ABSENT {
            let layers: Untyped<OverlayLayers> = self.load(field(offset!(overlay_layers)));
            if layers.count() == 0 {
                Untyped::NULL
            } else {
                layers.first_lower()
            }
        } else {
            self.load(field(offset!(overlay_lower)))
        }
    }

    /// For an overlay's inode: whether reads go to the writable layer.
    #[inline(always)]
    pub fn has_upper_data(self) -> bool {
        let flags: u64 = self.load(offset!(overlay_flags).wrapping_sub(offset!(overlay_inode)));
        flags.wrapping_shr(constant!(overlay_upper_data)) & 1 != 0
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
        self.flags() & SB_KERNMOUNT != 0
    }

    #[inline(always)]
    pub fn is_tmpfs(self) -> bool {
        self.magic() == 0x0102_1994
    }

    #[inline(always)]
    pub fn is_in_memory(self) -> bool {
        const RAMFS_MAGIC: u64 = 0x8584_58f6;
        self.is_tmpfs() || self.magic() == RAMFS_MAGIC
    }

    /// Made by the host's root, and not in a user namespace.
    #[inline(always)]
    pub fn is_roots(self) -> bool {
        self.user_namespace().level() == 0
    }

    #[inline(always)]
    pub fn is_overlay(self) -> bool {
        self.magic() == 0x794c_7630
    }

    #[inline(always)]
    pub fn is_tracefs(self) -> bool {
        self.magic() == 0x7472_6163
    }
}

impl Untyped<Mount> {
    /// Attached in a mount namespace that only the host's root can change.
    #[inline(always)]
    pub fn is_roots(self) -> bool {
        let owner = self.namespace().owner();
        owner != Untyped::NULL && owner.level() == 0
    }

    #[inline(always)]
    pub fn is_nosuid(self) -> bool {
        const MNT_NOSUID: u32 = 0x1;
        self.flags() & MNT_NOSUID != 0
    }
}

impl Typed<Task> {
    #[inline(always)]
    pub fn is_in_execve(self) -> bool {
        self.bit(offset!(task_in_execve))
    }

    /// For a file that is being mapped: whether it is the program of an exec that is under way.
    #[inline(always)]
    pub fn is_loading(self, file: Typed<File>) -> bool {
        self.is_in_execve() && file.untyped() == self.memory().exe().untyped()
    }

    /// Whether it is any other file that such an exec maps, which is the program's loader.
    #[inline(always)]
    pub fn takes_as_loader(self, file: Typed<File>) -> bool {
        self.is_in_execve() && file.untyped() != self.memory().exe().untyped()
    }
}

impl Untyped<Task> {
    /// The host's process 1.
    #[inline(always)]
    pub fn init() -> Self {
        current_task().untyped().ids().first_namespace().init()
    }

    #[inline(always)]
    pub fn name(self) -> Untyped<u8> {
        Untyped::at(self.address().wrapping_add(offset!(task_name)))
    }
}

impl Untyped<Cred> {
    /// Index 0 stands for the real group, and the rest for the supplementary ones.
    #[inline(always)]
    pub fn group(self, index: u32) -> u32 {
        match u64::from(index).checked_sub(1) {
            None => self.gid(),
            Some(index) => self
                .groups()
                .load(offset!(groups_ids).wrapping_add(4 * index)),
        }
    }
}

impl Untyped<Cgroup> {
    /// The root is at level 0.
    #[inline(always)]
    pub fn ancestor(self, level: u32) -> Self {
        self.load(offset!(cgroup_ancestors).wrapping_add(8 * u64::from(level)))
    }
}

impl Untyped<KernfsNode> {
    /// A node of root's may have no attributes, and reading through null gives 0.
    #[inline(always)]
    pub fn owner(self) -> u32 {
        self.attributes().owner()
    }
}

impl Untyped<Untyped<File>> {
    #[inline(always)]
    pub fn at_index(self, index: u32) -> Untyped<File> {
        self.load(8 * u64::from(index))
    }
}

impl Untyped<PublicMount> {
    #[inline(always)]
    pub fn mount(self) -> Untyped<Mount> {
        Untyped::at(self.address().wrapping_sub(offset!(mount_public)))
    }
}

impl Untyped<BpfMap> {
    #[inline(always)]
    pub fn name(self) -> Untyped<u8> {
        Untyped::at(self.address().wrapping_add(offset!(map_name)))
    }
}

impl Untyped<BpfAttributes> {
    /// For `BPF_PROG_LOAD`, whose layout is part of the system call.
    #[inline(always)]
    pub fn program_kind(self) -> u32 {
        self.load(0)
    }
}

impl Untyped<Terminal> {
    #[inline(always)]
    pub fn name(self) -> Untyped<u8> {
        Untyped::at(self.address().wrapping_add(offset!(terminal_name)))
    }
}
