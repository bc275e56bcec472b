//! Map values, which other CPUs and the daemon change while we look.

use core::ptr::NonNull;

use aya_ebpf::maps::{Array, HashMap, LruHashMap, PerCpuArray};

/// A pointer into a map. Every access is a real load or store.
pub struct Shared<T>(NonNull<T>);

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Shared<T> {}

#[inline(always)]
pub fn value<K, V>(map: &HashMap<K, V>, key: &K) -> Option<Shared<V>> {
    NonNull::new(map.get_ptr_mut(key)?).map(Shared)
}

#[inline(always)]
pub fn recent<K, V>(map: &LruHashMap<K, V>, key: &K) -> Option<Shared<V>> {
    NonNull::new(map.get_ptr_mut(key)?).map(Shared)
}

#[inline(always)]
pub fn element<T>(map: &Array<T>, index: u32) -> Option<Shared<T>> {
    NonNull::new(map.get_ptr_mut(index)?).map(Shared)
}

#[inline(always)]
pub fn per_cpu<T>(map: &PerCpuArray<T>) -> Option<Shared<T>> {
    NonNull::new(map.get_ptr_mut(0)?).map(Shared)
}

impl<T> Shared<T> {
    /// Narrows the pointer to a field. `select` must not read.
    #[inline(always)]
    pub fn field<F>(self, select: impl FnOnce(&mut T) -> &mut F) -> Shared<F> {
        // SAFETY: the value is live while the program runs; the reference only yields an address.
        Shared(select(unsafe { &mut *self.0.as_ptr() }).into())
    }
}

impl<T, const N: usize> Shared<[T; N]> {
    #[inline(always)]
    pub fn at(self, index: usize) -> Option<Shared<T>> {
        // SAFETY: the index is within the array.
        (index < N).then(|| Shared(unsafe { self.0.cast::<T>().add(index) }))
    }
}

impl<T: Copy> Shared<T> {
    #[inline(always)]
    pub fn get(self) -> T {
        // SAFETY: map values are initialised integers, valid in any state.
        unsafe { self.0.read_volatile() }
    }

    #[inline(always)]
    pub fn set(self, value: T) {
        // SAFETY: as in `get`.
        unsafe { self.0.write_volatile(value) }
    }
}

impl Shared<u64> {
    /// Adds atomically, and is a full barrier.
    #[inline(always)]
    pub fn add(self, amount: i64) {
        // SAFETY: the word is live and aligned.
        unsafe {
            core::arch::asm!(
                "{0} = atomic_fetch_add((u64 *)({1} + 0), {0})",
                inout(reg) amount => _,
                in(reg) self.0.as_ptr(),
            );
        }
    }

    /// Adds one to a per-CPU counter.
    #[inline(always)]
    pub fn count(self) {
        self.set(self.get().wrapping_add(1));
    }
}
