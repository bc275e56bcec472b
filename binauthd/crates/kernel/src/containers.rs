//! The daemon's end of the maps in which the hooks ask about containers. See
//! [`binauth_common::container`].

use std::{os::fd::AsFd, time::Duration};

use aya::maps::{Array, HashMap, Map, MapData, RingBuf};
use binauth_common::container::{Binding, Content, Question, SHIPPED};
use binauth_host::clock::boot_time;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{KernelError, pins::channel, sys::Plain};

/// An image with that content may be pulled at any time.
const NO_STANDS_FOR: Duration = Duration::from_secs(10);

pub struct ContainerMaps {
    overlays: HashMap<MapData, u64, Plain<Binding>>,
    copies: HashMap<MapData, Plain<Content>, u64>,
    questions: HashMap<MapData, u64, Plain<Question>>,
    listening: Array<MapData, u64>,
}

fn after(time: Duration) -> u64 {
    boot_time() + time.as_nanos() as u64
}

impl ContainerMaps {
    pub fn open() -> Result<Self, KernelError> {
        Ok(Self {
            overlays: Map::HashMap(channel("binauth_overlay")?).try_into()?,
            copies: Map::LruHashMap(channel("binauth_copies")?).try_into()?,
            questions: Map::HashMap(channel("binauth_asked")?).try_into()?,
            listening: Map::Array(channel("binauth_listens")?).try_into()?,
        })
    }

    /// After this time the hooks stop no more processes, unless it is renewed.
    pub fn listen_for(&mut self, time: Duration) -> Result<(), KernelError> {
        Ok(self.listening.set(0, after(time), 0)?)
    }

    /// Those that are open, each with its key.
    pub fn questions(&self) -> Vec<(u64, Question)> {
        let all = self.questions.iter().flatten();
        all.map(|(key, Plain(question))| (key, question)).collect()
    }

    pub fn close(&mut self, key: u64) {
        let _ = self.questions.remove(&key);
    }

    pub fn is_bound(&self, overlay: u64) -> bool {
        self.overlays.get(&overlay, 0).is_ok()
    }

    pub fn bind(&mut self, overlay: u64, binding: Binding) -> Result<(), KernelError> {
        Ok(self.overlays.insert(overlay, Plain(binding), 0)?)
    }

    pub fn unbind(&mut self, overlay: u64) {
        let _ = self.overlays.remove(&overlay);
    }

    pub fn bindings(&self) -> impl Iterator<Item = Binding> {
        self.overlays.iter().flatten().map(|(_, Plain(it))| it)
    }

    pub fn set_shipped(&mut self, content: Content, is_shipped: bool) -> Result<(), KernelError> {
        let answer = if is_shipped {
            SHIPPED
        } else {
            after(NO_STANDS_FOR)
        };
        Ok(self.copies.insert(Plain(content), answer, 0)?)
    }
}

/// Rings when there is a new question.
pub struct Doorbell(RingBuf<MapData>);

impl Doorbell {
    pub fn open() -> Result<Self, KernelError> {
        Ok(Self(Map::RingBuf(channel("binauth_bell")?).try_into()?))
    }

    pub fn wait(&mut self, at_most: Duration) {
        let (bell, timeout) = (self.0.as_fd(), Timespec::try_from(at_most).ok());
        let _ = poll(&mut [PollFd::new(&bell, PollFlags::IN)], timeout.as_ref());
        while self.0.next().is_some() {}
    }
}
