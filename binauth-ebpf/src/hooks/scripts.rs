//! What interpreters take as code. An enrolled script must be unchanged, and with
//! `scripts = "interpreters"` every script must be enrolled. [`binauth_common::script`] tells code
//! from data.

use aya_ebpf::{macros::lsm, programs::LsmContext};
use binauth_common::{
    decision::{Layer, Reason},
    event::{Hook, Kind},
    profile::Features,
    program::{Language, Marks},
    rules::Grant,
    script::{self, Applet, Search},
    self_test::Test,
};

use crate::{
    case::Finding,
    check::{self, CACHED_ONLY, HASHING},
    install,
    kernel::{self, Arguments, File, Typed, Untyped, constant, verified_once, word_of},
    location, policy, profile, program,
    report::{self, Verdict},
    self_test,
    survey::Survey,
    tag,
};

const MAX_ARGUMENTS: u64 = 1 << 23;

/// Why a file that is being opened is checked.
mod purpose {
    /// Not 0, or the compiler would return it as the verdict, whose range the verifier cannot see.
    pub const NONE: u32 = 5;
    pub const SCRIPT: u32 = 1;
    pub const BYTECODE: u32 = 2;
    /// A shell may go on to read it as commands, where no hook can hash.
    pub const HASH_AHEAD: u32 = 3;
    /// Named to the loader, as ldd does, or to an emulator. The daemon hashes no program in
    /// advance; mapping it will.
    pub const LOADED: u32 = 4;
    /// Checked only because it has a record. May be added to [`BYTECODE`].
    pub const ENROLLED: u32 = 8;
}

/// For kernels that have this hook. In `file_open` the file cannot be read yet.
#[lsm(hook = "file_post_open", sleepable)]
fn script_post_open(context: LsmContext) -> i32 {
    opened::<HASHING>(context.pointer(0)).errno()
}

#[lsm(hook = "file_open")]
fn script_open(context: LsmContext) -> i32 {
    opened::<CACHED_ONLY>(context.pointer(0)).errno()
}

#[inline(always)]
fn opened<const CAN_HASH: bool>(file: Typed<File>) -> Verdict {
    if !file.is_only_for_reading() || !file.typed_inode().is_regular() {
        return Verdict::Allow;
    }
    if self_test::is_running(Test::ScriptOpen) {
        return self_test::answer(path_being_opened().word(0, 8));
    }
    let marks = program::current();
    if marks.language().is_none() {
        return Verdict::Allow;
    }
    let tag = tag::compute(file);
    // What an emulator runs is a program, which needs a record under any setting.
    let needs_record = marks.language() == Some(Language::Emulator)
        || kernel::has(Features::SCRIPTS) && profile::current().has(Features::SCRIPTS);
    if !needs_record && Survey::of(file, tag) != Survey::AT_A_RECORD {
        return Verdict::Allow;
    }
    if is_another_applet(marks.0.into()) != 0 {
        return Verdict::Allow;
    }
    let purpose = match purpose_of_interpreter(marks.0.into()) {
        purpose::NONE => return Verdict::Allow,
        // Without the hook on every read, whatever a shell opens counts as its commands.
        purpose::HASH_AHEAD | purpose::LOADED | purpose::SCRIPT if !needs_record => {
            purpose::ENROLLED
        }
        purpose::BYTECODE if !needs_record => purpose::ENROLLED | purpose::BYTECODE,
        purpose::HASH_AHEAD if !CAN_HASH => return Verdict::Allow,
        purpose => purpose,
    };
    check::examine::<CAN_HASH>(file, Hook::Script, tag, move |finding, reason| {
        let is_excused = if purpose & purpose::ENROLLED != 0 {
            !may_have_changed(finding, reason)
        } else {
            purpose == purpose::HASH_AHEAD
                || purpose == purpose::LOADED && reason == Reason::DigestUnavailable
        };
        conclude_script(
            finding,
            if is_excused { Reason::Enrolled } else { reason },
            purpose & !purpose::ENROLLED == purpose::BYTECODE,
        )
    })
}

/// Where the hook cannot hash, a script of the right size passes, and the daemon is asked for its
/// digest. Refusing it would stop every script that has not run since the boot.
#[inline(always)]
fn may_have_changed(finding: &mut Finding, reason: Reason) -> bool {
    if reason == Reason::DigestUnavailable && finding.target.layer == Layer::NONE {
        finding.kind = Some(Kind::Changed);
    }
    matches!(
        reason,
        Reason::Modified | Reason::Revoked | Reason::OpenForWrite | Reason::CacheFull
    )
}

/// A shell opens its commands and its data alike, and shows the difference when it reads.
#[lsm(hook = "file_permission")]
fn script_read(context: LsmContext) -> i32 {
    let file = context.pointer::<File>(0);
    if !file.typed_inode().is_regular() {
        return 0;
    }
    if self_test::is_running(Test::ScriptRead)
        && let Some((descriptor, count)) = arguments_of_read()
    {
        return self_test::answer(u64::from(descriptor) << 32 | count).errno();
    }
    let marks = program::current();
    let Some(language) = marks.language() else {
        return 0;
    };
    let Some((descriptor, count)) = arguments_of_read() else {
        return 0;
    };
    if !script::reads_commands(language, descriptor, count, file.typed_inode().size())
        || !profile::current().has(Features::SCRIPTS)
        || is_not_for_sourcing(file.untyped()) != 0
        || is_another_applet(marks.0.into()) != 0
    {
        return 0;
    }
    check::examine::<CACHED_ONLY>(file, Hook::Script, tag::compute(file), |finding, reason| {
        let is_configuration = reason == Reason::NotEnrolled
            && finding.target.inode.only_root_writes()
            && location::is_below(&finding.target, Grant::SHELL_CONFIGURATION);
        let reason = if is_configuration {
            Reason::Enrolled
        } else {
            reason
        };
        conclude_script(finding, reason, false)
    })
    .errno()
}

/// The descriptor and the count, if the system call at hand is `read`.
#[inline(always)]
fn arguments_of_read() -> Option<(u32, u64)> {
    let registers = kernel::registers();
    (registers.call() == constant!(call_read))
        .then(|| (registers.first() as u32, registers.third()))
}

/// As the caller gave it.
#[inline(always)]
fn path_being_opened() -> Untyped<u8> {
    kernel::current_task().untyped().lookup().filename().text()
}

verified_once! {
    /// What bash reads whole for its line editor, and the file beneath an overlay, which the
    /// overlay reads after the hook has seen its own.
    fn is_not_for_sourcing(file: Untyped<File>) -> u32 {
        let name = file.dentry().name_start();
        (name == const { word_of(b".bash_hi") }
            || name == const { word_of(b".inputrc") }
            || name == const { word_of(b"inputrc") }
            || file.dentry_as_opened().inode() != file.inode())
        .into()
    }
}

#[inline(always)]
fn conclude_script(finding: &mut Finding, reason: Reason, is_bytecode: bool) -> Verdict {
    let target = &finding.target;
    // Where no hook can hash a script, the daemon has no digest of one that is being installed.
    if reason == Reason::DigestUnavailable
        && !kernel::has(Features::HASH_AT_OPEN)
        && install::may_run(target.inode, target.profile)
    {
        return Verdict::Allow;
    }
    if check::lacks_record(reason) {
        if location::is_below(target, Grant::script_directory(target.profile.number())) {
            report::measure(finding);
            return Verdict::Allow;
        }
        // Python compiles the enrolled source instead, so there is nothing to explain.
        if is_bytecode {
            let enforces =
                policy::enforces(target.profile) && !target.profile.has(Features::AUDIT_SCRIPTS);
            return if enforces {
                Verdict::Deny
            } else {
                Verdict::Allow
            };
        }
    }
    report::conclude(finding, reason)
}

#[repr(C)]
struct Invocation {
    applet: Applet,
    arguments: Untyped<u8>,
}

verified_once! {
    /// Whether the caller is busybox, and not its shell.
    fn is_another_applet(marks: u32) -> u32 {
        if !Marks(marks as u8).has_any(Marks::MULTICALL) {
            return 0;
        }
        let memory = kernel::current_task().untyped().memory();
        let mut invocation = Invocation { applet: Applet::default(), arguments: memory.arguments() };
        let length = memory.arguments_end().wrapping_sub(memory.arguments().address());
        kernel::repeat(length.min(MAX_ARGUMENTS) as u32, &mut invocation, take_applet_byte);
        (!invocation.applet.is_a_shell()).into()
    }
}

verified_once! {
    fn take_applet_byte(invocation: &mut Invocation, index: u32) -> u32 {
        let more = invocation.applet.take(invocation.arguments.user_byte(index));
        if more { kernel::CONTINUE } else { kernel::STOP }
    }
}

#[repr(C)]
struct Request {
    search: Search,
    /// The path, and then the arguments.
    text: Untyped<u8>,
    marks: u64,
}

verified_once! {
    /// Goes by the path as the interpreter gave it, which a symbolic link cannot disguise.
    fn purpose_of_interpreter(marks: u32) -> u32 {
        const MAX_PATH: u32 = 4096;
        let Some(language) = Marks(marks as u8).language() else { return purpose::NONE };
        if language == Language::Bash {
            return purpose::HASH_AHEAD;
        }
        let task = kernel::current_task().untyped();
        let text = path_being_opened();
        let mut request = Request { search: Search::default(), text, marks: marks.into() };
        kernel::repeat(MAX_PATH, &mut request, take_path_byte);

        request.text = task.memory().arguments();
        let length = task.memory().arguments_end().wrapping_sub(request.text.address());
        let length = length.min(MAX_ARGUMENTS) as u32;
        kernel::repeat(length, &mut request, take_argument_byte);
        let path = &request.search.path;
        if language == Language::Emulator {
            if request.search.found != 0 || path.is_module_of(language) { purpose::LOADED } else { purpose::NONE }
        } else if request.search.found != 0 {
            if language == Language::Loader { purpose::LOADED } else { purpose::SCRIPT }
        } else if path.is_module_of(language) {
            if path.is_bytecode() { purpose::BYTECODE } else { purpose::SCRIPT }
        } else if matches!(language, Language::Sh | Language::Loader) {
            purpose::HASH_AHEAD
        } else {
            purpose::NONE
        }
    }
}

verified_once! {
    fn take_path_byte(request: &mut Request, index: u32) -> u32 {
        match request.text.byte(index) {
            0 => return kernel::STOP,
            byte => request.search.path.push(byte),
        }
        kernel::CONTINUE
    }
}

verified_once! {
    fn take_argument_byte(request: &mut Request, index: u32) -> u32 {
        let Some(language) = Marks(request.marks as u8).language() else { return kernel::STOP };
        let more = request.search.take(language, request.text.user_byte(index));
        if more { kernel::CONTINUE } else { kernel::STOP }
    }
}
