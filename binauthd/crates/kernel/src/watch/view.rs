//! The running kernel's memory, by the names of its symbols and fields. Nothing here takes a lock,
//! so whatever is read may be stale or freed.

use std::{collections::HashMap, thread, time::Duration};

use bytemuck::Pod;

use super::report::{Blind, Seen};

/// Longer than any list of the kernel's.
pub(super) const MAX_ITEMS: usize = 1 << 22;

/// One of these is held from before the kernel changes its record of a patch until the code agrees.
pub(super) const PATCH_LOCKS: [&str; 5] = [
    "text_mutex",
    "ftrace_lock",
    "jump_label_mutex",
    "static_call_mutex",
    "kprobe_mutex",
];

pub(super) trait Memory {
    fn read(&self, address: u64, into: &mut [u8]) -> Seen<()>;

    /// Gives the kernel time to finish what it is doing.
    fn wait(&self) {
        thread::sleep(Duration::from_millis(10));
    }
}

/// Addresses of symbols, offsets and sizes from BTF, and enumerators.
pub(super) type Names = HashMap<String, u64>;

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) memory: &'a dyn Memory,
    pub(super) names: &'a Names,
}

impl View<'_> {
    pub(super) fn get(self, name: &str) -> Seen<u64> {
        let value = self.names.get(name).copied();
        value.ok_or_else(|| Blind::Lacks(name.into()))
    }

    pub(super) fn has(self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    pub(super) fn is(self, name: &str, value: u64) -> bool {
        self.names.get(name) == Some(&value)
    }

    pub(super) fn value<T: Pod>(self, address: u64) -> Seen<T> {
        let mut value = T::zeroed();
        self.memory
            .read(address, bytemuck::bytes_of_mut(&mut value))?;
        Ok(value)
    }

    pub(super) fn values<T: Pod>(self, address: u64, count: u64) -> Seen<Vec<T>> {
        if count > MAX_ITEMS as u64 {
            return Err(Blind::Unreadable);
        }
        let mut values = vec![T::zeroed(); count as usize];
        self.memory
            .read(address, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    pub(super) fn variable<T: Pod>(self, symbol: &str) -> Seen<T> {
        self.value(self.get(symbol)?)
    }

    pub(super) fn field<T: Pod>(self, structure: u64, name: &str) -> Seen<T> {
        self.value(structure.wrapping_add(self.get(name)?))
    }

    /// A copy of a structure, up to the end of a word at the last of these offsets.
    pub(super) fn copy(self, structure: u64, offsets: &[u64]) -> Seen<Copied> {
        let start = offsets.iter().copied().min().unwrap_or(0);
        let end = offsets.iter().copied().max().unwrap_or(0) + 16;
        let bytes = self.values(structure.wrapping_add(start), end - start)?;
        Ok(Copied { start, bytes })
    }

    /// The structures on the circular list at `head`, which have their links at `member`.
    pub(super) fn list(self, head: u64, member: &str) -> Seen<Vec<u64>> {
        let offset = self.get(member)?;
        let (mut links, mut retreats) = (Vec::new(), 0);
        let mut next = self.value::<u64>(head)?;
        loop {
            let here = links.last().copied().unwrap_or(head);
            match self.value::<[u64; 2]>(next) {
                Ok([_, back]) if back == here && next == head => break,
                Ok([onward, back]) if back == here && links.len() < MAX_ITEMS => {
                    links.push(next);
                    next = onward;
                }
                // One of the two has left the list, so go on from the one before.
                _ if retreats < 1000 => {
                    links.pop();
                    retreats += 1;
                    next = self.value(links.last().copied().unwrap_or(head))?;
                }
                _ => return Err(Blind::Busy),
            }
        }
        let structures = links.into_iter().map(|link| link.wrapping_sub(offset));
        Ok(structures.collect())
    }

    pub(super) fn patches_static_calls(self) -> bool {
        self.has("module.static_call_sites")
    }

    fn is_patching(self) -> Seen<bool> {
        let owner = self
            .get("mutex.owner")
            .or(self.get("mutex.rtmutex.owner"))?;
        let is_needed = |lock: &&str| *lock != "static_call_mutex" || self.patches_static_calls();
        for lock in PATCH_LOCKS.into_iter().filter(is_needed) {
            if self.value::<u64>(self.get(lock)? + owner)? != 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// What `look` objects to twice over while the kernel is not patching itself.
    pub(super) fn at_rest<T: PartialEq>(
        self,
        mut look: impl FnMut() -> Seen<Option<T>>,
    ) -> Seen<Option<T>> {
        let mut earlier = None;
        for _ in 0..100 {
            let was_patching = self.is_patching()?;
            let seen = match look() {
                Ok(None) => return Ok(None),
                Err(blind) if !blind.may_pass() => return Err(blind),
                seen => seen.ok().flatten(),
            };
            if seen.is_none() || was_patching || self.is_patching()? {
                earlier = None;
                self.memory.wait();
            } else if seen == earlier {
                return Ok(seen);
            } else {
                earlier = seen;
            }
        }
        Err(Blind::Busy)
    }
}

/// Part of a structure, read at one time.
pub(super) struct Copied {
    start: u64,
    bytes: Vec<u8>,
}

impl Copied {
    /// Takes an offset in the whole structure, and at most 16 bytes.
    pub(super) fn at<T: Pod>(&self, offset: u64) -> T {
        number(&self.bytes, offset.wrapping_sub(self.start))
    }
}

/// Zero if it is not all there.
pub(super) fn number<T: Pod>(bytes: &[u8], offset: u64) -> T {
    let rest = bytes.get(offset as usize..).unwrap_or_default();
    let bytes = rest.get(..size_of::<T>());
    bytes.map_or_else(T::zeroed, bytemuck::pod_read_unaligned)
}

pub(super) fn string(bytes: &[u8]) -> String {
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).into()
}

/// Where a displacement leads that counts from `origin`.
pub(super) fn relative(origin: u64, displacement: i32) -> u64 {
    origin.wrapping_add_signed(displacement.into())
}
