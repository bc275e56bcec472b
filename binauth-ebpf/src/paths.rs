//! Copies a dentry's path, name by name, into an event or a trace.

use binauth_common::event::{LONG_NAMES, PathHead, SHORT_NAMES};

use crate::kernel::{self, Dentry, Untyped, verified_once};

/// How far a path has been copied.
#[repr(C)]
struct Progress {
    dentry: Untyped<Dentry>,
    length: u64,
}

#[inline(always)]
fn copy_name<const ROOM: usize>(names: &mut [u8; ROOM], progress: &mut Progress) -> u32 {
    let parent = progress.dentry.parent();
    // A memfd is its own root, and has a name.
    if parent == progress.dentry && progress.length != 0 {
        return kernel::STOP;
    }
    let Some(length) = kernel::put_name(names, progress.length, progress.dentry.name()) else {
        return kernel::STOP;
    };
    *progress = Progress {
        dentry: parent,
        length: progress.length.wrapping_add(length),
    };
    kernel::CONTINUE
}

macro_rules! path_copier {
    ($copy_path:ident, $copy_name:ident, $room:ident) => {
        verified_once! {
            fn $copy_name(names: &mut [u8; $room], progress: &mut Progress) -> u32 {
                copy_name(names, progress)
            }
        }

        verified_once! {
            pub fn $copy_path(names: &mut [u8; $room], dentry: Untyped<Dentry>, head: &mut PathHead) -> u32 {
                let mut progress = Progress { dentry, length: 0 };
                kernel::repeat($room as u32, &mut (names, &mut progress), |(names, progress), _| $copy_name(names, progress));
                *head = PathHead {
                    device: dentry.superblock().device(),
                    length: progress.length as u16,
                    complete: (progress.dentry.parent() == progress.dentry).into(),
                };
                0
            }
        }
    };
}

path_copier!(copy_short_path, copy_short_name, SHORT_NAMES);
path_copier!(copy_long_path, copy_long_name, LONG_NAMES);
