//! The word that has the hooks refuse every module, kexec and tracing program. All sets of hooks
//! share it, and nothing clears it.

use aya::maps::{Array, Map, MapData};

use crate::{KernelError, pins};

fn word() -> Result<Array<MapData, u64>, KernelError> {
    let map = MapData::from_pin(pins::channels().join("binauth_locked"))?;
    Ok(Map::Array(map).try_into()?)
}

pub fn is_set() -> bool {
    word().is_ok_and(|word| word.get(&0, 0).is_ok_and(|value| value != 0))
}

pub fn set() -> Result<(), KernelError> {
    Ok(word()?.set(0, 1, 0)?)
}
