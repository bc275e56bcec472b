//! Finds patch sites in the tables that the kernel keeps of them.

use std::ops::Range;

use bytemuck::Zeroable;

use super::{
    isa::PROLOGUE,
    modules::Module,
    names::{Gatherer, Landmarks},
    report::{Blind, Seen},
    site::{Site, Use, user_pointer},
    view::{View, number, relative},
};

/// Sites that have no length or bytes yet.
struct Collector<'a> {
    view: View<'a>,
    code: Range<u64>,
    sites: Vec<Site>,
}

/// The low bits of a table's pointer to a key are flags.
const FLAGS: u64 = 3;
const JUMP_ENTRY: u64 = 16;
const CALL_ENTRY: u64 = 8;

pub(super) fn of_kernel(view: View<'_>, landmarks: &Landmarks) -> Seen<Vec<Site>> {
    let mut collector = Collector::new(view, view.get("_stext")?..view.get("_etext")?);
    let count = |start, end, size| Ok(view.get(end)?.wrapping_sub(start) / size);
    let keys = view.get("__start___jump_table")?;
    collector.static_keys(keys, count(keys, "__stop___jump_table", JUMP_ENTRY)?)?;
    if view.patches_static_calls() {
        let calls = view.get("__start_static_call_sites")?;
        collector.static_calls(calls, count(calls, "__stop_static_call_sites", CALL_ENTRY)?)?;
        // Were their symbols missing, the first tracepoint to be used would be a finding.
        if landmarks.trampolines.is_empty() {
            return Err(Blind::Lacks("symbols for static calls".into()));
        }
    }
    for symbol in ["ftrace_call", "ftrace_regs_call", "ftrace_graph_call"] {
        collector.add(view.get(symbol).unwrap_or(0), Use::TRACER, 0, 0);
    }
    collector.finish(landmarks)
}

pub(super) fn of_module(view: View<'_>, module: &Module) -> Seen<Vec<Site>> {
    let mut collector = Collector::new(view, module.code.clone());
    let table = |name| view.field::<u64>(module.address, name);
    let count = |name| view.field::<u32>(module.address, name).map(u64::from);
    collector.static_keys(
        table("module.jump_entries")?,
        count("module.num_jump_entries")?,
    )?;
    if view.patches_static_calls() {
        collector.static_calls(
            table("module.static_call_sites")?,
            count("module.num_static_call_sites")?,
        )?;
    }
    let mut symbols = Gatherer::new();
    module.symbols(view, |address, name| symbols.take(address, name))?;
    collector.finish(&Landmarks {
        hooks: Vec::new(),
        ..symbols.finish().1
    })
}

impl<'a> Collector<'a> {
    fn new(view: View<'a>, code: Range<u64>) -> Self {
        let sites = Vec::new();
        Self { view, code, sites }
    }

    /// The tables also name code that was freed after the start.
    fn add(&mut self, address: u64, used_for: Use, record: u64, jump: i32) {
        if self.code.contains(&address) {
            self.sites.push(Site {
                record,
                offset: (address - self.code.start) as u32,
                jump,
                used_for,
                ..Site::zeroed()
            });
        }
    }

    /// Each field of an entry counts from its own address.
    fn static_keys(&mut self, table: u64, count: u64) -> Seen<()> {
        let entries = self
            .view
            .values::<[u8; JUMP_ENTRY as usize]>(table, count)?;
        for (index, entry) in (0..).zip(entries) {
            let at = |offset| table.wrapping_add(index * JUMP_ENTRY + offset);
            let site = relative(at(0), number(&entry, 0));
            let jump = relative(at(4), number(&entry, 4)).wrapping_sub(site) as i32;
            let key: u64 = number(&entry, 8);
            let record = at(8).wrapping_add(key & !FLAGS) | key & 1;
            self.add(site, Use::STATIC_KEY, record, jump);
        }
        Ok(())
    }

    fn static_calls(&mut self, table: u64, count: u64) -> Seen<()> {
        for (index, [site, key]) in (0..).zip(self.view.values::<[i32; 2]>(table, count)?) {
            let at = |offset| table.wrapping_add(index * CALL_ENTRY + offset);
            let key = relative(at(4), key) & !FLAGS;
            self.add(relative(at(0), site), Use::STATIC_CALL, key, 0);
        }
        Ok(())
    }

    /// Each site, and its record. A page's records are in order of address.
    fn ftrace_records(&self) -> Seen<Vec<(u64, u64)>> {
        let (view, mut found) = (self.view, Vec::new());
        let (size, ip) = (view.get("size of dyn_ftrace")?, view.get("dyn_ftrace.ip")?);
        let mut page: u64 = view.variable("ftrace_pages_start")?;
        for _ in 0..1 << 16 {
            if page == 0 {
                return Ok(found);
            }
            let records: u64 = view.field(page, "ftrace_page.records")?;
            let count = u64::from(view.field::<u32>(page, "ftrace_page.index")?);
            let record = |index: u64| records.wrapping_add(index * size);
            let site = |index| view.value::<u64>(record(index).wrapping_add(ip));
            if count > 0 && site(0)? < self.code.end && site(count - 1)? >= self.code.start {
                let bytes = view.values::<u8>(records, count * size)?;
                found.extend((0..count).map(|it| (number(&bytes, it * size + ip), record(it))));
            }
            page = view.field(page, "ftrace_page.next")?;
        }
        Err(Blind::Busy)
    }

    /// The kernel keeps this list only if it booted on one CPU and may get another.
    fn lock_prefixes(&mut self) -> Seen<()> {
        let view = self.view;
        let Ok(head) = view.get("smp_alt_modules") else {
            return Ok(());
        };
        for owner in view.list(head, "smp_alt_module.next")? {
            let table: u64 = view.field(owner, "smp_alt_module.locks")?;
            let end: u64 = view.field(owner, "smp_alt_module.locks_end")?;
            let entries = view.values::<i32>(table, end.wrapping_sub(table) / 4)?;
            for (index, entry) in (0..).zip(entries) {
                let site = relative(table.wrapping_add(4 * index), entry);
                self.add(site, Use::LOCK_PREFIX, 0, 0);
            }
        }
        Ok(())
    }

    fn finish(mut self, landmarks: &Landmarks) -> Seen<Vec<Site>> {
        for &(trampoline, key) in &landmarks.trampolines {
            self.add(trampoline, Use::STATIC_CALL, key, 0);
        }
        // A page that is freed meanwhile would cut the list short, and a missed site is a false alarm.
        let records = self.view.at_rest(|| self.ftrace_records().map(Some))?;
        for (site, record) in records.ok_or(Blind::Busy)? {
            self.add(site, ftrace_use(&landmarks.hooks, site), record, 0);
            if let Some(pointer) = user_pointer(self.view, site) {
                self.add(pointer, Use::FTRACE_USER, 0, 0);
            }
        }
        self.lock_prefixes()?;
        self.sites.sort_by_key(|site| site.offset);
        Ok(self.sites)
    }
}

/// `hooks` is in order.
fn ftrace_use(hooks: &[(u64, bool)], site: u64) -> Use {
    let before = &hooks[..hooks.partition_point(|&(function, _)| function <= site)];
    match before.last() {
        Some(&(function, true)) if site - function <= PROLOGUE => Use::OWN_HOOK,
        Some(&(function, false)) if site - function <= PROLOGUE => Use::HOOK,
        _ => Use::FTRACE,
    }
}
