//! A stretch of kernel memory that should not change, other than at its patch sites.

use std::ops::Range;

use super::{
    fingerprint::{BLOCK, Fingerprint, Key, ROW},
    isa::{MAX_LEN, NOP},
    known::KnownCode,
    kprobes::{self, Kprobe},
    report::{Blind, Kind, Seen, Suspicion},
    site::{Site, Use},
    view::{View, number},
};

/// More than enough to raise the alarm.
const MAX_SUSPICIONS: usize = 16;
/// A block is read with this much on each side, for the patches that cross its edges.
const MARGIN: u64 = 8;

#[derive(Debug, PartialEq)]
pub(super) struct Region {
    pub(super) range: Range<u64>,
    pub(super) is_code: bool,
    /// In order.
    pub(super) sites: Vec<Site>,
    /// Of each block, with no kprobes and with zeros at the sites.
    pub(super) fingerprints: Vec<Fingerprint>,
}

/// What was read of the kernel's patches at the start of a pass.
#[derive(Default)]
pub(super) struct Patches {
    pub(super) known: KnownCode,
    pub(super) kprobes: Vec<Kprobe>,
}

/// One block and its margins, without kprobes.
#[derive(Default)]
struct Block {
    /// Within the region, and without the margins.
    offsets: Range<u64>,
    bytes: Vec<u8>,
}

/// The bits of a word at the site that are not the site's.
fn beyond(site: &Site) -> u64 {
    u64::MAX.unbounded_shl(8 * u32::from(site.length))
}

impl Block {
    fn index_of(&self, site: &Site) -> usize {
        (u64::from(site.offset) + MARGIN - self.offsets.start) as usize
    }

    #[inline]
    fn at(&self, site: &Site) -> [u8; MAX_LEN] {
        let word: u64 = number(&self.bytes, self.index_of(site) as u64);
        let [bytes @ .., _, _] = (word & !beyond(site)).to_le_bytes();
        bytes
    }

    /// Blanks the sites, and gives whole rows.
    fn without(&mut self, sites: &[Site]) -> &[u8] {
        for site in sites {
            let index = self.index_of(site);
            if let Some(word) = self
                .bytes
                .get_mut(index..)
                .and_then(<[u8]>::first_chunk_mut)
            {
                *word = (u64::from_le_bytes(*word) & beyond(site)).to_le_bytes();
            }
        }
        let length = (self.offsets.end - self.offsets.start) as usize;
        &self.bytes[MARGIN as usize..][..length.next_multiple_of(ROW)]
    }
}

impl Region {
    /// Takes the baseline. `sites` is None for data.
    pub(super) fn capture(
        view: View<'_>,
        key: &Key,
        range: Range<u64>,
        sites: Option<Vec<Site>>,
    ) -> Seen<Self> {
        if range.end.saturating_sub(range.start) > 1 << 30 {
            return Err(Blind::Unreadable);
        }
        let mut region = Self {
            range,
            is_code: sites.is_some(),
            sites: sites.unwrap_or_default(),
            fingerprints: Vec::new(),
        };
        let mut block = Block::default();
        for index in 0..region.len().div_ceil(BLOCK as u64) as usize {
            let nearby = region.sites_near(index);
            let taken = view.at_rest(|| {
                region.read(view, &region.kprobes(view)?, index, &mut block)?;
                let mut sites = region.sites[nearby.clone()].to_vec();
                let start = block.offsets.start;
                for site in sites.iter_mut().filter(|it| u64::from(it.offset) >= start) {
                    let bytes = &block.bytes[block.index_of(site)..];
                    site.length =
                        Site::length(site.used_for, bytes).unwrap_or(match site.used_for {
                            // An alternative has replaced the instruction, and the kernel leaves it be.
                            Use::LOCK_PREFIX => 0,
                            _ => NOP.len() as u8,
                        });
                    site.original = block.at(site);
                }
                Ok(Some((Fingerprint::of(key, block.without(&sites)), sites)))
            })?;
            let (fingerprint, sites) = taken.ok_or(Blind::Busy)?;
            region.sites[nearby].copy_from_slice(&sites);
            region.fingerprints.push(fingerprint);
        }
        region.sites.shrink_to_fit();
        region.fingerprints.shrink_to_fit();
        Ok(region)
    }

    pub(super) fn len(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start)
    }

    fn kprobes(&self, view: View<'_>) -> Seen<Vec<Kprobe>> {
        if self.is_code {
            kprobes::read(view)
        } else {
            Ok(Vec::new())
        }
    }

    /// Those that start in the block, or may reach into it.
    fn sites_near(&self, block: usize) -> Range<usize> {
        let from = |offset| (self.sites).partition_point(|site| (site.offset as usize) < offset);
        from((block * BLOCK).saturating_sub(MAX_LEN))..from((block + 1) * BLOCK)
    }

    fn read(&self, view: View<'_>, probes: &[Kprobe], index: usize, block: &mut Block) -> Seen<()> {
        let start = (index * BLOCK) as u64;
        block.offsets = start..self.len().min(start + BLOCK as u64);
        let from = start.saturating_sub(MARGIN);
        let to = self.len().min(block.offsets.end + MARGIN);
        block.bytes.resize(BLOCK + 2 * MARGIN as usize, 0);
        let inside = &mut block.bytes[(from + MARGIN - start) as usize..];
        let (inside, rest) = inside.split_at_mut((to - from) as usize);
        rest.fill(0);
        view.memory.read(self.range.start + from, inside)?;
        kprobes::undo(probes, self.range.start + from, inside);
        Ok(())
    }

    /// Whatever looks wrong gets a second look, with the kernel's records read afresh.
    pub(super) fn compare(
        &self,
        view: View<'_>,
        key: &Key,
        patches: &mut Patches,
    ) -> Seen<Vec<Suspicion>> {
        let (mut block, mut suspicions) = (Block::default(), Vec::new());
        for (index, fingerprint) in self.fingerprints.iter().enumerate() {
            let sites = &self.sites[self.sites_near(index)];
            self.read(view, &patches.kprobes, index, &mut block)?;
            for site in sites {
                if u64::from(site.offset) >= block.offsets.start
                    && !site.is_at_ease(&block.at(site))
                    && suspicions.len() < MAX_SUSPICIONS
                    && self.objection(view, &patches.known, site, &block) != Ok(None)
                {
                    suspicions.extend(self.second_look(view, patches, site)?);
                }
            }
            if fingerprint.fits(key, block.without(sites)) {
                continue;
            }
            let changes = view.at_rest(|| {
                self.read(view, &self.kprobes(view)?, index, &mut block)?;
                let changes = fingerprint.changes(key, block.without(sites));
                Ok((!changes.is_empty()).then_some(changes))
            })?;
            let kind = if self.is_code {
                Kind::Code
            } else {
                Kind::ReadOnlyData
            };
            suspicions.extend(changes.into_iter().flatten().map(|(offset, evidence)| {
                let address = self.range.start + block.offsets.start + offset as u64;
                Suspicion::at(kind, address, "has changed", evidence)
            }));
            if suspicions.len() >= MAX_SUSPICIONS {
                break;
            }
        }
        suspicions.truncate(MAX_SUSPICIONS);
        Ok(suspicions)
    }

    fn objection(
        &self,
        view: View<'_>,
        known: &KnownCode,
        site: &Site,
        block: &Block,
    ) -> Seen<Option<Suspicion>> {
        let (address, now) = (self.range.start + u64::from(site.offset), block.at(site));
        let evidence = number::<u32>(&now, 1).into();
        let objection = site.objection(view, known, address, &now)?;
        Ok(objection.map(|detail| Suspicion::at(site.kind(), address, detail, evidence)))
    }

    fn second_look(
        &self,
        view: View<'_>,
        patches: &mut Patches,
        site: &Site,
    ) -> Seen<Option<Suspicion>> {
        let mut block = Block::default();
        view.at_rest(|| {
            patches.known = KnownCode::read(view)?;
            let index = site.offset as usize / BLOCK;
            self.read(view, &self.kprobes(view)?, index, &mut block)?;
            self.objection(view, &patches.known, site, &block)
        })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let counts = [self.sites.len(), self.is_code.into()].map(|count| count as u64);
        [
            bytemuck::cast_slice(&[self.range.start, self.range.end]),
            bytemuck::cast_slice(&counts),
            bytemuck::cast_slice(&self.sites),
            bytemuck::cast_slice::<_, u8>(&self.fingerprints),
        ]
        .concat()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let (head, rest) = bytes.split_first_chunk::<32>()?;
        let [start, end, sites, is_code]: [u64; 4] = bytemuck::cast(*head);
        let (sites, fingerprints) =
            rest.split_at_checked((sites as usize).checked_mul(size_of::<Site>())?)?;
        let region = Self {
            range: start..end,
            is_code: is_code != 0,
            sites: copied(sites),
            fingerprints: copied(fingerprints),
        };
        let is_sound = region.fingerprints.len() as u64 == region.len().div_ceil(BLOCK as u64)
            && region.sites.is_sorted_by_key(|site| site.offset)
            && (region.sites.iter()).all(|site| u64::from(site.length) <= MARGIN);
        is_sound.then_some(region)
    }
}

fn copied<T: bytemuck::Pod>(bytes: &[u8]) -> Vec<T> {
    let items = bytes.chunks_exact(size_of::<T>());
    items.map(bytemuck::pod_read_unaligned).collect()
}
