//! A bounded queue with a thread that empties it.

use std::{
    io,
    sync::{
        Arc, Condvar, Mutex,
        mpsc::{self, SyncSender},
    },
    thread,
    time::Duration,
};

use binauth_host::sync::lock;

const LEN: usize = 4096;

#[derive(Default)]
struct Counts {
    waiting: usize,
    dropped: u64,
}

/// The default one has no thread, and drops everything.
pub(crate) struct Queue<T> {
    sender: Option<SyncSender<T>>,
    counts: Arc<(Mutex<Counts>, Condvar)>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            sender: None,
            counts: Arc::default(),
        }
    }
}

impl<T: Send + 'static> Queue<T> {
    pub(super) fn start(
        name: &str,
        mut deliver: impl FnMut(T) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Self> {
        let (sender, inbox) = mpsc::sync_channel(LEN);
        let queue = Self {
            sender: Some(sender),
            counts: Arc::default(),
        };
        let shared = queue.counts.clone();
        thread::Builder::new().name(name.into()).spawn(move || {
            for item in inbox {
                let is_lost = deliver(item).is_err();
                let mut counts = lock(&shared.0);
                counts.waiting -= 1;
                counts.dropped += u64::from(is_lost);
                shared.1.notify_all();
            }
        })?;
        Ok(queue)
    }

    pub(super) fn push(&self, item: T) {
        let mut counts = lock(&self.counts.0);
        match &self.sender {
            Some(sender) if sender.try_send(item).is_ok() => counts.waiting += 1,
            _ => counts.dropped += 1,
        }
    }

    pub(super) fn await_empty(&self, timeout: Duration) {
        let (counts, changed) = &*self.counts;
        drop(changed.wait_timeout_while(lock(counts), timeout, |counts| counts.waiting > 0));
    }

    pub(crate) fn dropped(&self) -> u64 {
        lock(&self.counts.0).dropped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_reader_costs_what_does_not_fit_and_a_failure_its_item() {
        let ((reached, is_stuck), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        let queue = Queue::start("test", move |number: usize| {
            let _ = (reached.send(()), released.recv());
            if number == 1 {
                Err(io::ErrorKind::Other.into())
            } else {
                Ok(())
            }
        })
        .unwrap();
        queue.push(0);
        is_stuck.recv().unwrap();
        (1..=LEN + 3).for_each(|number| queue.push(number));
        assert_eq!(queue.dropped(), 3);
        drop(release);
        queue.await_empty(Duration::from_secs(600));
        assert_eq!(queue.dropped(), 4);
    }
}
