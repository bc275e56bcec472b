//! A place that the kernel patches, and whether what is there agrees with the kernel's own record.

use bytemuck::{Pod, Zeroable};

use super::{
    isa::{self, Instruction, LOCK_PREFIXES, MAX_LEN, NOP},
    known::KnownCode,
    report::{Blind, Kind, Seen},
    view::{View, relative},
};

const UNKNOWN_TARGET: &str = "leads outside known code";
const UNRECORDED: &str = "is not as the kernel patched it";
const UNHOOKED: &str = "no longer calls its hooks";

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
pub(super) struct Use(u8);

impl Use {
    pub(super) const STATIC_KEY: Self = Self(0);
    pub(super) const STATIC_CALL: Self = Self(1);
    pub(super) const LOCK_PREFIX: Self = Self(2);
    /// The call within ftrace's own trampoline.
    pub(super) const TRACER: Self = Self(3);
    pub(super) const FTRACE: Self = Self(4);
    /// An ftrace site to which BPF-LSM programs attach.
    pub(super) const HOOK: Self = Self(5);
    /// One at which binauth always has a program.
    pub(super) const OWN_HOOK: Self = Self(6);
    /// On arm64, the pointer before a function to the `ftrace_ops` that its site calls.
    pub(super) const FTRACE_USER: Self = Self(7);
}

/// Where an ftrace site has that pointer, if this kernel's sites have one.
pub(super) fn user_pointer(view: View<'_>, site: u64) -> Option<u64> {
    (view.has("ftrace_nop_ops")).then_some(site.wrapping_sub(12) & !7)
}

fn names_a_user(view: View<'_>, known: &KnownCode, pointer: u64) -> Seen<bool> {
    let user = view.value(pointer)?;
    Ok(view.is("ftrace_nop_ops", user)
        || view.is("ftrace_list_ops", user)
        || known.ftrace_users.contains(&user))
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Site {
    /// The address of its key or its ftrace record. A static key's has the site's polarity in bit 0.
    pub(super) record: u64,
    /// From the start of its region.
    pub(super) offset: u32,
    /// From the site to where a static key jumps.
    pub(super) jump: i32,
    pub(super) used_for: Use,
    pub(super) length: u8,
    /// Its first bytes at the baseline, padded with zeros.
    pub(super) original: [u8; MAX_LEN],
}

impl Site {
    /// The length of this kind of site with these bytes. None while it is being patched.
    pub(super) fn length(used_for: Use, bytes: &[u8]) -> Option<u8> {
        match used_for {
            Use::LOCK_PREFIX => LOCK_PREFIXES.contains(bytes.first()?).then_some(1),
            Use::STATIC_KEY | Use::STATIC_CALL => isa::decode(0, bytes).map(|(_, length)| length),
            Use::FTRACE_USER => Some(size_of::<u64>() as u8),
            _ => (bytes.len() >= NOP.len()).then_some(NOP.len() as u8),
        }
    }

    pub(super) fn kind(&self) -> Kind {
        match self.used_for {
            Use::HOOK | Use::OWN_HOOK => Kind::SecurityHook,
            _ => Kind::PatchSite,
        }
    }

    /// Settles nearly every site without a look at its record. A function that was diverted before
    /// the baseline is judged all the same.
    #[inline]
    pub(super) fn is_at_ease(&self, now: &[u8; MAX_LEN]) -> bool {
        *now == self.original
            && match self.used_for {
                Use::FTRACE => now.starts_with(&NOP),
                Use::HOOK | Use::OWN_HOOK => false,
                _ => true,
            }
    }

    /// What is wrong with the bytes that are at the site now.
    pub(super) fn objection(
        &self,
        view: View<'_>,
        known: &KnownCode,
        address: u64,
        now: &[u8; MAX_LEN],
    ) -> Seen<Option<&'static str>> {
        if self.is_at_ease(now)
            || self.used_for == Use::LOCK_PREFIX && Self::length(self.used_for, now).is_some()
        {
            return Ok(None);
        }
        if self.used_for == Use::FTRACE_USER {
            return Ok((!names_a_user(view, known, address)?).then_some(UNKNOWN_TARGET));
        }
        let decoded = isa::decode(address, now).filter(|&(_, length)| length == self.length);
        let Some((instruction, _)) = decoded else {
            return Ok(Some(UNRECORDED));
        };
        let target = match instruction {
            Instruction::Call(to) | Instruction::Jump(to) | Instruction::Branch(_, to) => Some(to),
            _ => None,
        };
        if target.is_some_and(|target| !known.contains(target)) {
            return Ok(Some(UNKNOWN_TARGET));
        }
        let agrees = match self.used_for {
            Use::STATIC_KEY => self.agrees_with_key(view, address, instruction)?,
            Use::STATIC_CALL => self.agrees_with_call(view, instruction)?,
            Use::TRACER => target.is_some(),
            _ => return self.ftrace_objection(view, known, address, instruction, now),
        };
        Ok((!agrees).then_some(UNRECORDED))
    }

    fn agrees_with_key(&self, view: View<'_>, address: u64, found: Instruction) -> Seen<bool> {
        let is_enabled = view.field::<i32>(self.record & !1, "static_key.enabled")? != 0;
        Ok(if is_enabled == (self.record & 1 == 1) {
            found == Instruction::Nop
        } else {
            found == Instruction::Jump(relative(address, self.jump))
        })
    }

    fn agrees_with_call(&self, view: View<'_>, found: Instruction) -> Seen<bool> {
        if self.record == 0 {
            return Ok(true);
        }
        let function: u64 = view.field(self.record, "static_call_key.func")?;
        let returns = |target| {
            view.is("__static_call_return", target)
                || view.is("__x86_return_thunk", target)
                || view.variable("x86_return_thunk") == Ok(target)
        };
        Ok(match found {
            Instruction::Branch(condition, _) if condition != self.original[1] => false,
            Instruction::Call(target) => target == function,
            Instruction::Jump(target) | Instruction::Branch(_, target) => {
                target == function || function == 0 && returns(target)
            }
            Instruction::Nop | Instruction::Return => function == 0,
            Instruction::Inlined(symbol) => view.is(symbol, function),
        })
    }

    fn ftrace_objection(
        &self,
        view: View<'_>,
        known: &KnownCode,
        address: u64,
        found: Instruction,
        now: &[u8; MAX_LEN],
    ) -> Seen<Option<&'static str>> {
        let (ip, flags) = (view.get("dyn_ftrace.ip")?, view.get("dyn_ftrace.flags")?);
        let record = view.copy(self.record, &[ip, flags])?;
        if record.at::<u64>(ip) != address {
            return Err(Blind::Busy);
        }
        let has = |flag| Ok(record.at::<u64>(flags) & view.get(flag)? != 0);
        let is_traced = has("FTRACE_FL_ENABLED")?;
        let objection = match found {
            Instruction::Nop if is_traced => UNHOOKED,
            Instruction::Nop if self.used_for != Use::OWN_HOOK => return Ok(None),
            // The canary tells of hooks that have been switched off with ftrace.
            Instruction::Nop if view.variable::<i32>("ftrace_enabled")? == 0 => return Ok(None),
            Instruction::Nop => UNHOOKED,
            Instruction::Call(target) | Instruction::Jump(target) => {
                if let Some(pointer) = user_pointer(view, address)
                    && !names_a_user(view, known, pointer)?
                {
                    return Ok(Some(UNKNOWN_TARGET));
                }
                let beyond =
                    (view.value(target).ok()).and_then(|it| isa::veneer_target(target, it));
                let is_tracer = view.is("ftrace_caller", beyond.unwrap_or(target))
                    || view.is("ftrace_regs_caller", target)
                    || known.is_generated(target)
                    || has("FTRACE_FL_DIRECT")?;
                // A site that ftrace passed over still has the compiler's call.
                let is_untouched = *now == self.original && known.kernel.contains(&target);
                if is_traced && is_tracer || is_untouched {
                    return Ok(None);
                }
                UNRECORDED
            }
            _ => UNRECORDED,
        };
        // After a fault of its own, ftrace stops halfway and patches no more.
        let has_given_up = view.variable::<i32>("ftrace_disabled").unwrap_or(0) != 0;
        if has_given_up {
            return Err(Blind::because("ftrace has shut itself down after a fault"));
        }
        Ok(Some(objection))
    }
}
