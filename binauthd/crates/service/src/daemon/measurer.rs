//! Keeps the measurement list, and has the TPM follow it on a thread of its own, so that nothing
//! waits for a slow chip.

use std::{
    fs::{self, File},
    path::Path,
    sync::{
        Mutex,
        mpsc::{self, Receiver, SyncSender},
    },
};

use anyhow::Context;
use binauth_host::{
    clock::boot_time,
    sync::lock,
    tpm::{Tpm, TpmError},
};
use binauth_policy::{Digest, config::attestation::Pcr, paths};
use tracing::error;

use crate::attest::{Entry, List, ListStatus, Nonce, Report};

const OFF: &str = "this host keeps no measurement list; set `measure = true` under [attestation]";

pub(super) struct Measurer {
    list: Mutex<Option<List>>,
    /// Held while the PCR is extended or quoted.
    pcr: Mutex<()>,
    list_fault: Mutex<Option<String>>,
    tpm_fault: Mutex<Option<String>>,
    wake: SyncSender<()>,
    woken: Mutex<Receiver<()>>,
}

impl Default for Measurer {
    fn default() -> Self {
        let (wake, woken) = mpsc::sync_channel(1);
        Self {
            list: Mutex::default(),
            pcr: Mutex::default(),
            list_fault: Mutex::default(),
            tpm_fault: Mutex::default(),
            wake,
            woken: woken.into(),
        }
    }
}

/// Logs a fault when it is new, and keeps it for `status`.
fn set_fault(slot: &Mutex<Option<String>>, fault: Option<String>) {
    let mut slot = lock(slot);
    if *slot != fault
        && let Some(fault) = &fault
    {
        error!("{fault}");
    }
    *slot = fault;
}

impl Measurer {
    pub(super) fn is_open(&self) -> bool {
        lock(&self.list).is_some()
    }

    /// Takes up this boot's list, and says whether that had to be begun.
    pub(super) fn open(&self, pcr: Pcr) -> bool {
        let attempt = || {
            let mut list = List::open(paths::MEASUREMENTS.as_ref())?;
            let is_new = list.is_empty();
            if is_new {
                // Without a TPM the chain starts as a PCR would.
                let value = Tpm::ask(paths::TPM.as_ref(), |tpm| tpm.read(pcr));
                let seconds = boot_time() / 1_000_000_000;
                list.add(Entry::start(pcr, value.unwrap_or(Digest([0; 32])), seconds))?;
            }
            let was_cut_off = Path::new(paths::MEASURING).exists();
            File::create(paths::MEASURING)?;
            *lock(&self.list) = Some(list);
            if was_cut_off {
                self.gap("binauthd did not stop in good order");
            }
            std::io::Result::Ok(is_new)
        };
        let opened =
            attempt().map_err(|error| format!("cannot open the measurement list: {error}"));
        set_fault(&self.list_fault, opened.clone().err());
        opened.unwrap_or(false)
    }

    /// For the end of the process, once every event that it took from the kernel is in the list.
    pub(super) fn close(&self) {
        if lock(&self.list)
            .as_mut()
            .is_some_and(|list| list.settle().is_ok())
        {
            let _ = fs::remove_file(paths::MEASURING);
        }
    }

    /// Does nothing while there is no list.
    pub(super) fn add(&self, entry: Entry) {
        let _ = self.with_list(|list| {
            let known_gaps = list.gaps.len();
            let added = list.add(entry).err();
            for cause in &list.gaps[known_gaps..] {
                error!("the measurement list is incomplete: {cause}");
            }
            let fault = added.map(|error| format!("cannot write the measurement list: {error}"));
            set_fault(&self.list_fault, fault);
            let _ = self.wake.try_send(());
            Ok(())
        });
    }

    pub(super) fn gap(&self, cause: &str) {
        self.add(Entry::gap(cause));
    }

    pub(super) fn with_list<T>(
        &self,
        work: impl FnOnce(&mut List) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        work(lock(&self.list).as_mut().context(OFF)?)
    }

    pub(super) fn status(&self) -> Option<ListStatus> {
        lock(&self.list).as_ref().map(List::status)
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let gaps = lock(&self.list)
            .as_ref()
            .map(|list| list.gaps.join("; "))
            .filter(|gaps| !gaps.is_empty())
            .map(|gaps| format!("the measurement list is incomplete until the next boot: {gaps}"));
        let faults = [&self.list_fault, &self.tpm_fault].map(|fault| lock(fault).clone());
        gaps.into_iter().chain(faults.into_iter().flatten())
    }

    /// Runs for as long as the daemon. Every periodic check wakes it, which retries after a fault.
    pub(super) fn follow(&self) {
        while lock(&self.woken).recv().is_ok() {
            let fault = self.extend().err();
            let fault =
                fault.map(|error| format!("the PCR does not follow the measurement list: {error}"));
            set_fault(&self.tpm_fault, fault);
        }
    }

    /// Brings the PCR up to date, if there is a TPM.
    pub(super) fn extend(&self) -> anyhow::Result<()> {
        let _turn = lock(&self.pcr);
        match Tpm::open(paths::TPM.as_ref()) {
            Err(TpmError::Absent) => Ok(()),
            tpm => self.catch_up(&tpm?).map(drop),
        }
    }

    /// The PCR itself says how far it has come, whatever failed or restarted before. Gives the
    /// number of entries that it now covers.
    fn catch_up(&self, tpm: &Tpm) -> anyhow::Result<(Pcr, usize)> {
        let pcr = self.with_list(|list| Ok(list.pcr))?;
        let value = tpm.read(pcr)?;
        let (pending, count) = self.with_list(|list| {
            list.settle()?;
            let foreign =
                || format!("something else extended PCR {pcr}; set `attestation.pcr` and reboot");
            list.pending(value).with_context(foreign)
        })?;
        pending
            .into_iter()
            .try_for_each(|digest| tpm.extend(pcr, digest))?;
        Ok((pcr, count))
    }

    pub(super) fn report(&self, nonce: Option<&Nonce>) -> anyhow::Result<Report> {
        let lines = || self.with_list(|list| Ok(list.lines()?));
        let Some(Nonce(nonce)) = nonce else {
            return Ok(Report::new(lines()?, None));
        };
        let _turn = lock(&self.pcr);
        let tpm = Tpm::open(paths::TPM.as_ref())?;
        let (pcr, count) = self.catch_up(&tpm)?;
        let quote = tpm.quote(pcr, nonce)?;
        let mut lines = lines()?;
        lines.truncate(count);
        Ok(Report::new(lines, Some(quote)))
    }
}
