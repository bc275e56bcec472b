//! Runs checks, and keeps what they find.

use std::{collections::BTreeSet, io, os::fd::OwnedFd, thread, time::Duration};

use anyhow::Context;
use binauth_common::watch::Notice;
use binauth_host::clock::boot_time;
use jiff::Timestamp;
use ring::rand::{SecureRandom, SystemRandom};

use super::{
    confirm::confirm,
    fingerprint::Key,
    kept::{Kept, Slot},
    modules::{Module, NAME_LEN},
    names::{Gatherer, Landmarks},
    naming,
    notes::{Load, Notes},
    pass::{Outcome, Pass},
    programs::{self, Programs},
    region::Region,
    registers::Registers,
    report::{Area, Blind, Finding, Kind, NotWatched, Report, Seen, Subject, Suspicion, Watched},
    tasks::Proc,
    view::{Names, View, string},
};

/// Times the number of the pass.
const PAUSE: Duration = Duration::from_millis(100);

/// What the policy makes of the modules that were loaded before the hooks checked them.
pub enum EarlyModules {
    Unenrolled(Vec<String>),
    /// With the reason.
    Undecided(&'static str),
}

pub struct Checker {
    programs: Programs,
    kept: Kept,
    at_hand: Vec<(Slot, Region)>,
    names: Names,
    landmarks: Option<Landmarks>,
    key: Key,
    proc: Seen<Proc>,
    registers: Registers,
    notes: Notes,
    /// As they are in `kept`.
    saved: Notes,
    /// Tasks that became root, and when.
    impostors: Vec<(Suspicion, u64)>,
    is_module_starting: bool,
}

/// What earlier daemons found in this boot.
pub fn earlier_findings() -> Vec<Finding> {
    let notes = Kept::open()
        .ok()
        .and_then(|it| it.get_json::<Notes>(Slot::Notes));
    notes.unwrap_or_default().findings
}

/// Detaches what an earlier [`Checker`] left attached.
pub fn switch_off() {
    programs::unpin();
}

fn random<T: bytemuck::Pod>() -> anyhow::Result<T> {
    let mut value = T::zeroed();
    let filled = SystemRandom::new().fill(bytemuck::bytes_of_mut(&mut value));
    filled.ok().map(|()| value).context("no random numbers")
}

impl Checker {
    /// `early` are the modules that were loaded when this daemon started.
    pub fn start(early: &BTreeSet<String>) -> anyhow::Result<Self> {
        // First, or the driver that this loads would be every finding's suspect.
        let registers = Registers::new();
        let (mut programs, mut names) = Programs::load(random()?)?;
        let mut kept = Kept::open()?;
        let (symbols, landmarks) = match kept.get_json(Slot::Symbols) {
            Some(symbols) if kept.has(Slot::Code) => (symbols, None),
            _ => {
                let mut gatherer = Gatherer::new();
                programs.symbols(|address, name| {
                    gatherer.take(address, name);
                    true
                })?;
                let (symbols, landmarks) = gatherer.finish();
                kept.put_json(Slot::Symbols, &symbols)?;
                (symbols, Some(landmarks))
            }
        };
        names.extend(symbols);
        if !kept.has(Slot::HashKey) {
            kept.put(Slot::HashKey, bytemuck::bytes_of(&random::<Key>()?))?;
        }
        let key = kept.get(Slot::HashKey).unwrap_or_default();
        let saved: Notes = kept.get_json(Slot::Notes).unwrap_or_default();
        let mut notes = saved.clone();
        notes.early.get_or_insert_with(|| early.clone());
        Ok(Self {
            key: (bytemuck::try_pod_read_unaligned(&key).ok())
                .context("the baseline is damaged")?,
            proc: Proc::mount(),
            impostors: Vec::new(),
            at_hand: Vec::new(),
            is_module_starting: false,
            registers,
            programs,
            kept,
            names,
            landmarks,
            notes,
            saved,
        })
    }

    /// Becomes readable when [`Self::take_notices`] has something to take.
    pub fn readiness(&self) -> io::Result<OwnedFd> {
        self.programs.readiness()
    }

    /// Says whether anything has happened that calls for a check.
    pub fn take_notices(&mut self) -> bool {
        let mut has_any = false;
        while let Some(notice) = self.programs.next_notice() {
            let name = string(&notice.name[..NAME_LEN]);
            has_any = true;
            match notice.kind {
                Notice::MODULE_STARTS => {
                    let ago = Duration::from_nanos(boot_time().saturating_sub(notice.time));
                    self.notes.modules.insert(notice.address);
                    self.notes.add_load(Load {
                        name,
                        boot_time: notice.time,
                        time: Timestamp::now().checked_sub(ago).unwrap_or_default(),
                    });
                }
                Notice::BECAME_ROOT if self.impostors.len() < 64 => {
                    let detail = "became root with no call that grants that";
                    let suspicion = Suspicion {
                        subject: Subject::Task(name, notice.pid),
                        ..Suspicion::at(Kind::Credentials, notice.address, detail, 0)
                    };
                    self.impostors.push((suspicion, notice.time));
                }
                _ => {}
            }
        }
        has_any
    }

    /// Whether the last check came too soon to see all that a module's start does.
    pub fn is_module_starting(&self) -> bool {
        self.is_module_starting
    }

    /// The modules that have yet to be held against the policy. The caller adds to them for as long
    /// as the hooks let any module load.
    pub fn early_modules(&mut self) -> &mut BTreeSet<String> {
        self.notes.early.get_or_insert_default()
    }

    pub fn check(&mut self, early: EarlyModules) -> Report {
        let (mut outcome, mut certain) = confirm(|number| {
            thread::sleep(PAUSE * number as u32);
            (self.pass(), boot_time())
        });
        // A module that started meanwhile may be the suspect, and is owed another check.
        self.is_module_starting = self.take_notices();
        self.is_module_starting |= outcome.modules.iter().any(|module| module.is_starting);
        certain.append(&mut self.impostors);
        let links = self.programs.links.as_ref().map_err(Blind::because);
        outcome.note(Area::Credentials, links.map(|_| (0, Vec::new())));
        match early {
            EarlyModules::Undecided(why) => {
                outcome.note(Area::EarlyModules, Err(Blind::because(why)))
            }
            EarlyModules::Unenrolled(names) => {
                let detail = "was loaded before enforcement, and is not enrolled";
                let suspicion = |name| Suspicion {
                    subject: Subject::Module(name),
                    ..Suspicion::at(Kind::UnenrolledModule, 0, detail, 0)
                };
                certain.extend(names.into_iter().map(|name| (suspicion(name), 0)));
                self.early_modules().clear();
                outcome.note(Area::EarlyModules, Ok((0, Vec::new())));
            }
        }
        self.record(certain, &outcome.modules);
        self.save();
        let not_watched = outcome.blind.into_iter().map(|(what, blind)| NotWatched {
            what,
            why: blind.to_string(),
        });
        Report {
            watched: (outcome
                .bytes
                .into_iter()
                .map(|(what, bytes)| Watched { what, bytes }))
            .collect(),
            not_watched: not_watched.collect(),
            findings: self.notes.findings.clone(),
        }
    }

    fn pass(&mut self) -> Outcome {
        let view = View {
            memory: &self.programs,
            names: &self.names,
        };
        let pass = Pass {
            view,
            kept: &mut self.kept,
            at_hand: &mut self.at_hand,
            key: &self.key,
            proc: &self.proc,
            registers: &mut self.registers,
            landmarks: self.landmarks.as_ref(),
        };
        let mut outcome = pass.run(&self.notes.modules);
        outcome.suspicions.retain(|(_, it)| self.notes.is_news(it));
        if self.kept.has(Slot::Code) {
            self.landmarks = None;
        }
        let modules = outcome.modules.iter();
        (self.notes.baselines).extend(modules.clone().map(|module| module.id));
        if outcome.bytes.contains_key(&Area::Modules) {
            self.notes.modules = modules.clone().map(|module| module.address).collect();
            let gone =
                (self.notes.baselines).extract_if(.., |id| modules.clone().all(|it| it.id != *id));
            for id in gone {
                (0..3).for_each(|part| self.kept.remove(Slot::Module(id, part)));
            }
        }
        outcome
    }

    fn record(&mut self, certain: Vec<(Suspicion, u64)>, modules: &[Module]) {
        let at_symbols = certain
            .iter()
            .filter(|(it, _)| it.subject == Subject::Symbol);
        let addresses: Vec<_> = at_symbols.map(|(it, _)| it.address).collect();
        let mut places =
            naming::places(&mut self.programs, &self.names, modules, &addresses).into_iter();
        for (suspicion, time) in certain {
            let load = self.notes.last_load_before(time);
            let mut finding = Finding {
                kind: suspicion.kind,
                symbol: String::new(),
                offset: 0,
                module: None,
                pid: None,
                address: (suspicion.address != 0).then(|| format!("{:#x}", suspicion.address)),
                detail: suspicion.detail.into(),
                suspect: load.map(|load| load.name.clone()),
                suspect_loaded: load.map(|load| load.time),
                found: Timestamp::now(),
            };
            match suspicion.subject.clone() {
                Subject::Module(name) => finding.symbol = name,
                Subject::Register(name) => finding.symbol = name.into(),
                Subject::Task(name, pid) => (finding.symbol, finding.pid) = (name, Some(pid)),
                Subject::Symbol => {
                    let place = places.next().unwrap_or_default();
                    finding.kind = place.refine(suspicion.kind);
                    finding.offset = suspicion.address - place.start;
                    (finding.symbol, finding.module) = (place.symbol, place.module);
                }
            }
            self.notes.add(&suspicion, finding);
        }
    }

    /// A failure is tried again after the next check.
    fn save(&mut self) {
        if self.notes != self.saved {
            match self.kept.put_json(Slot::Notes, &self.notes) {
                Ok(()) => self.saved = self.notes.clone(),
                Err(error) => tracing::warn!("cannot keep what the kernel watch found: {error:#}"),
            }
        }
    }
}
