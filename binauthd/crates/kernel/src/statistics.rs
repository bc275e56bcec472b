//! What the hooks count.

use aya::maps::{Array, MapData, PerCpuArray};
use binauth_common::{cache::Usage, state::Counters};
use bytemuck::Zeroable;

use crate::{KernelError, loader::Object, sys::Plain};

pub struct Statistics {
    pub counters: Counters,
    pub usage: Usage,
    pub cache_capacity: u32,
}

pub(crate) struct CounterMaps {
    counters: PerCpuArray<MapData, Plain<Counters>>,
    usage: Array<MapData, Plain<Usage>>,
    cache_capacity: u32,
}

impl CounterMaps {
    pub(crate) fn take(object: &mut Object, cache_capacity: u32) -> Result<Self, KernelError> {
        Ok(Self {
            counters: object.take_map("binauth_counts")?.try_into()?,
            usage: object.take_map("binauth_usage")?.try_into()?,
            cache_capacity,
        })
    }

    pub(crate) fn read(&self) -> Result<Statistics, KernelError> {
        let mut counters = Counters::zeroed();
        for Plain(of_cpu) in self.counters.get(&0, 0)?.iter() {
            let sums: &mut [u64] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut counters));
            for (sum, part) in sums
                .iter_mut()
                .zip(bytemuck::cast_slice::<_, u64>(&[*of_cpu]))
            {
                *sum += part;
            }
        }
        Ok(Statistics {
            counters,
            usage: self.usage.get(&0, 0)?.0,
            cache_capacity: self.cache_capacity,
        })
    }
}
