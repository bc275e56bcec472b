//! The watch's BPF programs: the reader, the list of symbols, and those that stay attached.

use std::{
    fs,
    io::{BufRead, BufReader, Read},
    os::fd::{AsFd, OwnedFd},
};

use anyhow::{Context, ensure};
use aya::{
    Ebpf, EbpfLoader, Endianness, RawTracePointRunOptions, TestRun,
    maps::{Map, MapData, RingBuf},
    programs::{Iter, Program, links::FdLink},
};
use binauth_common::watch::{COPIED, Notice, Offsets, WINDOW};
use binauth_host::files;

use super::{
    kept, names,
    report::{Blind, Seen},
    view::{Memory, Names},
};
use crate::{
    KernelError, btf, layout,
    loader::not_loaded,
    pins,
    sys::{Plain, window::MappedWindow},
};

static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(env!("OUT_DIR"), "/binauth-watch.o"));
const NOTICES: &str = "binauth_notices";

/// Each with its hook, function or tracepoint. A task's mark must come after what clears it. No
/// hook here has a program that sleeps, beside which detaching is not safe.
const ATTACHED: [(&str, &str); 7] = [
    ("watch_file", "kernel_post_read_file"),
    ("watch_buffer", "kernel_load_data"),
    ("watch_module", "module_load"),
    ("watch_setuid", "task_fix_setuid"),
    ("watch_exec", "bprm_committing_creds"),
    ("watch_fork", "task_newtask"),
    ("watch_commit", "commit_creds"),
];

pub(super) struct Programs {
    ebpf: Ebpf,
    window: MappedWindow,
    token: u64,
    notices: RingBuf<MapData>,
    /// Held as well as pinned, like the hooks'. An error is why they are not attached.
    pub(super) links: Result<Vec<FdLink>, String>,
}

fn link_pins() -> impl DoubleEndedIterator<Item = std::path::PathBuf> {
    ATTACHED.iter().map(|(name, _)| pins::watch().join(name))
}

/// Detaches the programs, once no daemon holds them. The baselines and the findings stay.
pub(super) fn unpin() {
    link_pins().rev().for_each(|pin| drop(files::remove(&pin)));
}

impl Programs {
    /// Gives the kernel's offsets as well.
    pub(super) fn load(token: u64) -> anyhow::Result<(Self, Names)> {
        let (names, functions) = read_btf()?;
        let offset = |name: &str| names.get(name).map(|&offset| offset as u32);
        if let Some(name) = Offsets::NAMES.iter().find(|name| offset(name).is_none()) {
            return Err(KernelError::Lacks((*name).into()).into());
        }
        let offsets = Plain(Offsets::NAMES.map(|name| offset(name).unwrap_or(0)));
        fs::create_dir_all(pins::watch()).map_err(KernelError::Pins)?;
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .override_global("OFFSETS", &offsets, true)
            .map_pin_path(NOTICES, pins::watch().join(NOTICES))
            .map_pin_path(kept::MAP, pins::watch().join(kept::MAP))
            .load(OBJECT)?;
        load(&mut ebpf, "watch_read", "", &functions)?;
        load(&mut ebpf, "watch_symbols", "ksym", &functions)?;
        let links = attach(&mut ebpf, &functions).map_err(|error| {
            unpin();
            format!("{error:#}")
        });
        let mut take = |name| ebpf.take_map(name).ok_or(KernelError::Missing(name));
        drop(take("binauth_plain")?);
        let Map::Array(window) = take("binauth_window")? else {
            return Err(KernelError::Missing("binauth_window").into());
        };
        let programs = Self {
            window: MappedWindow::map(window.fd(), token)?,
            token,
            notices: take(NOTICES)?.try_into()?,
            links,
            ebpf,
        };
        Ok((programs, names))
    }

    pub(super) fn readiness(&self) -> std::io::Result<OwnedFd> {
        self.notices.as_fd().try_clone_to_owned()
    }

    pub(super) fn next_notice(&mut self) -> Option<Notice> {
        bytemuck::try_pod_read_unaligned(&self.notices.next()?).ok()
    }

    /// Gives the address and name of each symbol of the kernel itself, in order of address.
    pub(super) fn symbols(
        &mut self,
        mut take: impl FnMut(u64, &[u8]) -> bool,
    ) -> anyhow::Result<()> {
        let program: &mut Iter = program(&mut self.ebpf, "watch_symbols")?.try_into()?;
        let link = program.attach()?;
        let mut file = BufReader::with_capacity(1 << 15, program.take_link(link)?.into_file()?);
        let (mut address, mut name) = ([0; 8], Vec::new());
        while !file.fill_buf()?.is_empty() {
            name.clear();
            file.read_exact(&mut address)?;
            file.read_until(0, &mut name)?;
            ensure!(name.pop() == Some(0), "the list of symbols is cut short");
            if name.is_empty() || !take(u64::from_ne_bytes(address), &name) {
                break;
            }
        }
        Ok(())
    }
}

impl Memory for Programs {
    fn read(&self, mut address: u64, into: &mut [u8]) -> Seen<()> {
        let Some(Program::RawTracePoint(reader)) = self.ebpf.program("watch_read") else {
            return Err(Blind::Unreadable);
        };
        for part in into.chunks_mut(WINDOW) {
            let mut options = RawTracePointRunOptions::new();
            options.args[..3].copy_from_slice(&[address, part.len() as u64, self.token]);
            if reader
                .test_run(options)
                .map_err(Blind::because)?
                .return_value
                != COPIED
            {
                return Err(Blind::Unreadable);
            }
            self.window.copy_to(part);
            address = address.wrapping_add(WINDOW as u64);
        }
        Ok(())
    }
}

fn read_btf() -> anyhow::Result<(Names, aya::Btf)> {
    let bytes = fs::read(layout::PATH).context(layout::PATH)?;
    let mut types = btf::Btf::default();
    types.add(&bytes).context("the kernel's BTF is malformed")?;
    let starts = [&b"bpf_lsm_"[..], b"bpf_iter_ksym\0", b"commit_creds\0"];
    let functions = types.only_functions(|name| starts.iter().any(|it| name.starts_with(it)));
    let functions = aya::Btf::parse(&functions, Endianness::default())?;
    Ok((names::in_btf(&types), functions))
}

fn program<'a>(ebpf: &'a mut Ebpf, name: &'static str) -> Result<&'a mut Program, KernelError> {
    ebpf.program_mut(name).ok_or(KernelError::Missing(name))
}

fn load(ebpf: &mut Ebpf, name: &'static str, at: &str, btf: &aya::Btf) -> Result<(), KernelError> {
    match program(ebpf, name)? {
        Program::Lsm(program) => program.load(at, btf),
        Program::FEntry(program) => program.load(at, btf),
        Program::Iter(program) => program.load(at, btf),
        Program::RawTracePoint(program) => program.load(),
        _ => return Err(KernelError::Missing(name)),
    }
    .map_err(|error| not_loaded(name, error))
}

/// Keeps those of an earlier daemon, which have the marks of the tasks.
fn attach(ebpf: &mut Ebpf, btf: &aya::Btf) -> anyhow::Result<Vec<FdLink>> {
    let pinned =
        link_pins().map(|pin| aya::programs::links::PinnedLink::from_pin(pin).map(FdLink::from));
    if let Ok(links) = pinned.collect() {
        return Ok(links);
    }
    unpin();
    let mut links = Vec::new();
    for ((name, at), pin) in ATTACHED.into_iter().zip(link_pins()) {
        load(ebpf, name, at, btf)?;
        let link = match program(ebpf, name)? {
            Program::Lsm(it) => it
                .attach()
                .and_then(|id| it.take_link(id))
                .map(FdLink::from),
            Program::FEntry(it) => it
                .attach()
                .and_then(|id| it.take_link(id))
                .map(FdLink::from),
            Program::RawTracePoint(it) => {
                (it.attach(at).and_then(|id| it.take_link(id))).map(FdLink::from)
            }
            _ => return Err(KernelError::Missing(name).into()),
        };
        let link = link.with_context(|| format!("cannot attach {name}"))?;
        links.push(link.pin(pin)?.into());
    }
    Ok(links)
}
