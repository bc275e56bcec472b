//! Follows each file that an installer writes, and notices when anyone else touches it. Call these
//! only while some installer is at work.

use binauth_common::{
    filesystem,
    install::{Act, Authorship, FileKey, UPDATERS, word},
};

use super::{
    installer::{self, NOBODY, set_to_now},
    trace::trace,
};
use crate::{
    kernel::{self, Dentry, Inode, Shared, Untyped, verified_once},
    maps::WRITTEN,
};

impl Shared<Authorship> {
    #[inline(always)]
    pub fn time(self) -> Shared<u64> {
        self.field(|written| &mut written.time)
    }

    #[inline(always)]
    pub fn inherited(self) -> Shared<u64> {
        self.field(|written| &mut written.inherited)
    }

    #[inline(always)]
    pub fn installer(self) -> Shared<u32> {
        self.field(|written| &mut written.installer)
    }

    #[inline(always)]
    pub fn is_disturbed(self) -> Shared<u32> {
        self.field(|written| &mut written.is_disturbed)
    }
}

#[inline(always)]
fn key(inode: Untyped<Inode>) -> FileKey {
    FileKey {
        number: inode.number(),
        device: inode.superblock().device(),
        generation: inode.generation(),
    }
}

/// An entry from before its installer began does not count: nobody watched the file in between.
#[inline(never)]
pub fn find(inode: Untyped<Inode>) -> Option<Shared<Authorship>> {
    let written = kernel::value(&WRITTEN, &key(inode))?;
    (installer::since(written.installer().get())? <= written.time().get()).then_some(written)
}

#[inline(always)]
pub(super) fn undisturbed(inode: Untyped<Inode>) -> Option<Shared<Authorship>> {
    find(inode).filter(|written| written.is_disturbed().get() == 0)
}

verified_once! {
    /// Says whether the file is this installer's. If it is another's, it is disturbed now.
    fn touch(inode: Untyped<Inode>, installer: u32) -> u32 {
        let Some(written) = undisturbed(inode) else { return 0 };
        let is_own = written.installer().get() == installer;
        if is_own {
            written.time().set(kernel::now());
        } else {
            written.is_disturbed().set(1);
        }
        is_own.into()
    }
}

verified_once! {
    /// Makes the file this installer's, unless it has more writers than `own_writers`.
    pub fn claim(inode: Untyped<Inode>, installer: u32, own_writers: u32) -> u32 {
        let written = Authorship { time: kernel::now(), inherited: u64::MAX, installer, is_disturbed: 0 };
        if WRITTEN.insert(key(inode), written, 0).is_err() {
            set_to_now(word::FILE_LOST);
        }
        // A writer raises its count and then looks for the entry, so one of us sees the other.
        kernel::barrier();
        match find(inode) {
            Some(written) if inode.writers() > own_writers as i32 => written.is_disturbed().set(1),
            Some(written) => written.inherited().set(inode.size()),
            None => {}
        }
        0
    }
}

verified_once! {
    /// The caller has opened the file for writing.
    pub fn note_write(inode: Untyped<Inode>, dentry: Untyped<Dentry>) -> u32 {
        // Elsewhere, content can change unseen.
        if !(inode.is_regular() && filesystem::is_local(inode.superblock().magic())) {
            return 0;
        }
        let installer = installer::current();
        let is_own = touch(inode, installer) != 0;
        if installer == NOBODY {
            return 0;
        }
        if !is_own {
            claim(inode, installer, 1);
        }
        // A command's files are looked at once, and an updater's after each change.
        if !is_own || installer == UPDATERS {
            trace(Act::ARRIVAL, dentry, installer);
        }
        0
    }
}

verified_once! {
    pub fn note_truncation(inode: Untyped<Inode>, size: u64) -> u32 {
        if touch(inode, installer::current()) != 0 && let Some(written) = find(inode) {
            written.inherited().set(written.inherited().get().min(size));
        }
        0
    }
}

verified_once! {
    /// For a rename, and for a new hard link.
    pub fn note_move(from: Untyped<Dentry>, to: Untyped<Dentry>) -> u32 {
        let (inode, installer) = (from.inode(), installer::current());
        touch(inode, installer);
        if installer == UPDATERS && inode.is_directory() {
            set_to_now(word::MOVED);
        }
        if installer != NOBODY {
            trace(Act::DEPARTURE, from, installer);
            trace(Act::ARRIVAL, to, installer);
        }
        0
    }
}

verified_once! {
    pub fn note_removal(dentry: Untyped<Dentry>) -> u32 {
        let (inode, installer) = (dentry.inode(), installer::current());
        // Temporary files must not fill the map. One that is open may still be run.
        if inode.links() == 1 && inode.readers() == 0 && inode.writers() == 0 {
            let _ = WRITTEN.remove(key(inode));
        }
        if installer != NOBODY && inode.is_regular() {
            trace(Act::DEPARTURE, dentry, installer);
        }
        0
    }
}
