//! Which changes of code are the kernel's own.

use bytemuck::Zeroable;
use proptest::{collection::vec, prelude::*};
use test_support::seeded;

use super::fake::{BASE, CODE, Fake, HEAP, key};
use crate::watch::{
    fingerprint::BLOCK,
    isa::{BREAKPOINT, CALL, JUMP, NOP},
    known::KnownCode,
    kprobes,
    region::{Patches, Region},
    report::{Blind, Kind, Seen},
    site::{Site, Use},
};

/// It lies across two blocks.
const SITE: u64 = BASE + BLOCK as u64 - 2;
const RECORD: u64 = HEAP;
const FUNCTION: u64 = BASE + 4096;
const NOWHERE: u64 = HEAP + 0x8000;

fn branch(opcode: u8, from: u64, to: u64) -> Vec<u8> {
    [
        &[opcode],
        &(to.wrapping_sub(from + 5) as u32).to_le_bytes()[..],
    ]
    .concat()
}

struct Kernel(Fake, Region);

impl Kernel {
    fn with_site(used_for: Use, original: &[u8]) -> Self {
        let fake = Fake::new();
        fake.write(SITE, original);
        let site = Site {
            record: RECORD,
            offset: (SITE - BASE) as u32,
            jump: 100,
            used_for,
            ..Site::zeroed()
        };
        let region = Region::capture(fake.view(), &key(), CODE, Some(vec![site])).unwrap();
        Self(fake, Region::decode(&region.encode()).unwrap())
    }

    fn compare(&self) -> Seen<Vec<(Kind, u64)>> {
        let view = self.0.view();
        let mut patches = Patches {
            known: KnownCode::read(view)?,
            kprobes: kprobes::read(view)?,
        };
        let found = self.1.compare(view, &key(), &mut patches)?.into_iter();
        Ok(found.map(|it| (it.kind, it.address)).collect())
    }

    fn accepts(&self, record: [u64; 2], bytes: &[u8]) -> bool {
        self.0.set(RECORD, record);
        self.0.write(SITE, bytes);
        let found = self.compare().unwrap();
        assert!(found.iter().all(|&it| it == (self.1.sites[0].kind(), SITE)));
        found.is_empty()
    }
}

#[test]
fn a_static_key_jumps_only_to_its_target_and_while_it_is_on() {
    let kernel = Kernel::with_site(Use::STATIC_KEY, &NOP);
    assert!(kernel.accepts([1, 0], &branch(JUMP, SITE, SITE + 100)));
    assert!(!kernel.accepts([0, 0], &branch(JUMP, SITE, SITE + 100)));
    assert!(!kernel.accepts([1, 0], &branch(JUMP, SITE, SITE + 101)));
    assert!(!kernel.accepts([1, 0], &[0xeb, 98, 0x44, 0, 0]));
    assert!(kernel.accepts([0, 0], &NOP));
    assert!(Kernel::with_site(Use::STATIC_KEY, &[0x66, 0x90]).accepts([1, 0], &[0xeb, 98]));
}

#[test]
fn a_static_call_follows_its_key_within_known_code() {
    let kernel = Kernel::with_site(Use::STATIC_CALL, &branch(CALL, SITE, BASE));
    assert!(kernel.accepts([FUNCTION, 0], &branch(CALL, SITE, FUNCTION)));
    assert!(!kernel.accepts([BASE, 0], &branch(CALL, SITE, FUNCTION)));
    assert!(!kernel.accepts([NOWHERE, 0], &branch(CALL, SITE, NOWHERE)));
    assert!(kernel.accepts([0, 0], &NOP) && !kernel.accepts([BASE, 0], &NOP));
    let (zero, xor) = (
        kernel.0.at("__static_call_return0"),
        [0x2e, 0x2e, 0x2e, 0x31, 0xc0],
    );
    assert!(kernel.accepts([zero, 0], &xor) && !kernel.accepts([BASE, 0], &xor));
}

#[test]
fn a_function_is_diverted_only_by_ftrace_and_to_a_trampoline() {
    let (off, on, direct) = ([SITE, 0], [SITE, 1], [SITE, 3]);
    let kernel = Kernel::with_site(Use::FTRACE, &NOP);
    let to = |target| branch(CALL, SITE, target);
    let tracer = to(kernel.0.at("ftrace_caller"));
    assert!(kernel.accepts(on, &tracer) && !kernel.accepts(off, &tracer));
    assert!(kernel.accepts(direct, &to(FUNCTION)) && !kernel.accepts(on, &to(FUNCTION)));
    assert!(!kernel.accepts(direct, &to(NOWHERE)));
    let trampoline = HEAP + 256;
    kernel.0.link(kernel.0.at("bpf_kallsyms"), &[trampoline]);
    kernel.0.set(trampoline + 16, [NOWHERE, NOWHERE + 1]);
    assert!(kernel.accepts(on, &to(NOWHERE)));
    // The baseline does not excuse it.
    assert!(!Kernel::with_site(Use::FTRACE, &to(NOWHERE)).accepts(on, &to(NOWHERE)));
}

#[test]
fn a_pointer_before_a_function_names_a_user_of_ftrace() {
    let kernel = Kernel::with_site(Use::FTRACE_USER, &[0xff; 8]);
    let (fake, user) = (&kernel.0, HEAP + 256);
    assert!(!kernel.accepts([0, 0], &user.to_le_bytes()));
    fake.set(fake.at("ftrace_ops_list"), user);
    fake.set(user, fake.at("ftrace_list_end"));
    assert!(kernel.accepts([0, 0], &user.to_le_bytes()));
}

#[test]
fn a_hook_stays_attached() {
    let hook = Kernel::with_site(Use::HOOK, &NOP);
    assert!(hook.accepts([SITE, 0], &NOP) && !hook.accepts([SITE, 1], &NOP));
    let own = Kernel::with_site(Use::OWN_HOOK, &NOP);
    assert!(!own.accepts([SITE, 0], &NOP));
    own.0.set(own.0.at("ftrace_enabled"), 0u32);
    assert!(own.accepts([SITE, 0], &NOP));
}

#[test]
fn a_lock_prefix_may_come_and_go() {
    let kernel = Kernel::with_site(Use::LOCK_PREFIX, &[0x3e]);
    assert!(kernel.accepts([0, 0], &[0xf0]) && !kernel.accepts([0, 0], &[0x90]));
}

#[test]
fn a_breakpoint_or_a_jump_needs_a_kprobe() {
    let kernel = Kernel::with_site(Use::FTRACE, &NOP);
    let (fake, at, probe) = (&kernel.0, BASE + 2 * BLOCK as u64 - 3, HEAP + 256);
    let original: [u8; 5] = fake.view().value(at).unwrap();
    fake.write(at, &[BREAKPOINT]);
    assert_eq!(kernel.compare(), Ok(vec![(Kind::Code, at)]));
    fake.set(fake.at("kprobe_table"), probe);
    fake.set(
        probe,
        [
            0,
            fake.at("kprobe_table"),
            at,
            original[0].into(),
            0,
            NOWHERE,
        ],
    );
    fake.write(probe + 48, &original[1..]);
    assert_eq!(kernel.compare(), Ok(vec![]));
    fake.write(at, &branch(JUMP, at, NOWHERE));
    assert_eq!(kernel.compare(), Ok(vec![]));
    fake.write(at, &branch(JUMP, at, NOWHERE + 1));
    assert_eq!(kernel.compare().unwrap()[0], (Kind::Code, at));
}

#[test]
fn a_patch_in_progress_is_waited_for_and_never_called_clean() {
    let kernel = Kernel::with_site(Use::STATIC_KEY, &NOP);
    let lock = kernel.0.at("text_mutex");
    kernel.0.set(lock, HEAP);
    kernel.0.write(SITE, &[BREAKPOINT]);
    assert_eq!(kernel.compare(), Err(Blind::Busy));
    kernel.0.pending.replace(vec![(SITE, NOP.into())]);
    assert_eq!(kernel.compare(), Ok(vec![]));
    kernel.0.write(SITE, &[BREAKPOINT]);
    kernel.0.pending.replace(vec![(lock, vec![0; 8])]);
    assert_eq!(kernel.compare(), Ok(vec![(Kind::PatchSite, SITE)]));
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_changed_byte_is_found(
        at in prop_oneof![CODE, SITE - 9..SITE + 14, CODE.end - 2..CODE.end],
        flip in 1..=255u8,
    ) {
        let kernel = Kernel::with_site(Use::STATIC_KEY, &NOP);
        kernel.0.set(at, kernel.0.view().value::<u8>(at).unwrap() ^ flip);
        let is_site = (SITE..SITE + 5).contains(&at);
        let expected = if is_site { (Kind::PatchSite, SITE) } else { (Kind::Code, at) };
        prop_assert_eq!(kernel.compare(), Ok(vec![expected]));
    }

    #[test]
    fn a_damaged_baseline_is_refused_or_still_finds_a_change(damage in vec((0..56usize, any::<u8>()), 1..4)) {
        let Kernel(fake, region) = Kernel::with_site(Use::STATIC_KEY, &NOP);
        let mut bytes = region.encode();
        damage.iter().for_each(|&(index, byte)| bytes[index] = byte);
        fake.write(FUNCTION, b"changed");
        if let Some(region) = Region::decode(&bytes) {
            prop_assert_ne!(Kernel(fake, region).compare(), Ok(vec![]));
        }
    }
}
