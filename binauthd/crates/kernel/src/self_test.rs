//! Proves each group of hooks on the running kernel. See [`binauth_common::self_test`].

use std::{
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::Path,
};

use anyhow::{Context, ensure};
use aya::maps::MapData;
use binauth_common::{
    decision::{Layer, Reason},
    event::Hook,
    self_test::Test,
    state::word,
};
use binauth_policy::paths;
use rustix::{
    fs::{Mode, OFlags, openat},
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsconfig_set_string, fsmount,
        fsopen,
    },
};

use crate::{
    Group, GroupStatus, KernelLayout, Prober, pins, policy_maps::PolicyMaps,
    sys::self_test as calls,
};

/// A regular file that is always there, and is no kernel module.
const OWN_PROGRAM: &str = "/proc/self/exe";
const NO_ANSWER: u64 = u64::MAX;

/// A group that fails stays attached, since it may still refuse some of what it should.
pub(crate) fn run(
    group: Group,
    layout: &KernelLayout,
    maps: &PolicyMaps,
    prober: &Prober,
) -> GroupStatus {
    let tester = Tester(maps);
    let result = match group {
        Group::Overlay => overlay(prober),
        Group::ExecCheck => tester.exec_check(),
        Group::ChangedScripts => tester.script_opening(),
        Group::Installers => tester.installers(),
        Group::Kernel => tester.modules(),
        Group::Pins => tester.pins(),
        Group::Scripts => tester.scripts(),
        Group::Memory => tester.memory(),
        Group::RawMemory => tester.lockdown(layout),
        Group::Bpf => tester.bpf(),
        Group::Sealed => tester.seal(layout),
    };
    match result {
        Ok(()) => GroupStatus::working(group),
        Err(error) => GroupStatus::failed(group, format!("failed their self-test: {error:#}")),
    }
}

struct Tester<'a>(&'a PolicyMaps);

impl Tester<'_> {
    /// Makes `call`, which the hook must refuse, having seen `expected`.
    fn expect<T>(
        &self,
        test: Test,
        expected: u64,
        call: impl FnOnce() -> io::Result<T>,
    ) -> anyhow::Result<()> {
        let thread = rustix::thread::gettid().as_raw_pid() as u32;
        self.0.set_word(word::SELF_TEST_ANSWER, NO_ANSWER);
        self.0.set_word(word::SELF_TEST, test.word(thread));
        let result = call();
        self.0.set_word(word::SELF_TEST, 0);
        let seen = self.0.word(word::SELF_TEST_ANSWER);
        if seen == NO_ANSWER {
            result.context("no hook saw the call")?;
            anyhow::bail!("no hook saw the call");
        }
        ensure!(seen == expected, "a hook misread the call");
        ensure!(result.is_err(), "the kernel ignored a refusal");
        Ok(())
    }

    fn exec_check(&self) -> anyhow::Result<()> {
        let program = File::open(OWN_PROGRAM)?;
        let size = program.metadata()?.len();
        self.expect(Test::ExecCheck, size, || calls::check_exec(&program))
    }

    fn installers(&self) -> anyhow::Result<()> {
        const CONTENT: &str = "self-test";
        let directory = tempfile::tempdir_in(paths::RUN_DIR)?;
        let (file, size) = (directory.path().join("file"), CONTENT.len() as u64);
        fs::write(&file, CONTENT)?;
        let link = || fs::hard_link(&file, directory.path().join("link"));
        self.expect(Test::Installers, size, link)
            .context("linking a file")?;
        self.expect(Test::Installers, size, || fs::remove_file(&file))
            .context("removing a file")?;
        let start = bytemuck::pod_read_unaligned(&paths::SOCKET.as_bytes()[..8]);
        let connect = || UnixStream::connect(paths::SOCKET);
        self.expect(Test::Installers, start, connect)
            .context("connecting to a socket")
    }

    fn modules(&self) -> anyhow::Result<()> {
        // The kernel loads no module at all then, and asks no hook.
        if !fs::read("/proc/sys/kernel/modules_disabled").is_ok_and(|flag| flag.starts_with(b"0")) {
            return Ok(());
        }
        let file = File::open(OWN_PROGRAM)?;
        let size = file.metadata()?.len();
        self.expect(Test::ModuleFile, size, || calls::load_module_file(&file))
            .context("loading a module")?;
        let buffer = [0; 100];
        let load = || calls::load_module_buffer(&buffer);
        match self.expect(Test::ModuleBuffer, buffer.len() as u64, load) {
            // IMA's appraisal refuses every buffer before our hook is asked.
            Err(error)
                if error.downcast_ref().and_then(io::Error::raw_os_error) == Some(libc::EACCES) =>
            {
                Ok(())
            }
            result => result.context("loading a module from a buffer"),
        }
    }

    fn pins(&self) -> anyhow::Result<()> {
        let size = fs::metadata(OWN_PROGRAM)?.len();
        self.expect(Test::PinOpen, size, || File::open(OWN_PROGRAM))
    }

    fn script_opening(&self) -> anyhow::Result<()> {
        let start = bytemuck::pod_read_unaligned(&OWN_PROGRAM.as_bytes()[..8]);
        self.expect(Test::ScriptOpen, start, || File::open(OWN_PROGRAM))
            .context("opening a file")
    }

    fn scripts(&self) -> anyhow::Result<()> {
        self.script_opening()?;
        let (mut file, mut buffer) = (File::open(OWN_PROGRAM)?, [0; 7]);
        let arguments = (file.as_raw_fd() as u64) << 32 | buffer.len() as u64;
        self.expect(Test::ScriptRead, arguments, || file.read(&mut buffer))
            .context("reading a file")
    }

    fn memory(&self) -> anyhow::Result<()> {
        let (anonymous, injected) = (Reason::AnonymousCode as u64, Reason::CodeInjection as u64);
        self.expect(Test::Memory, anonymous, calls::map_anonymous_code)
            .context("mapping executable memory")?;
        let open = || File::options().write(true).open("/proc/self/mem");
        self.expect(Test::Memory, injected, open)
            .context("opening /proc/self/mem")
    }

    /// The daemon lacks the capability to open /dev/mem, so this sets off the same hook with a BPF
    /// program that reads kernel memory.
    fn lockdown(&self, layout: &KernelLayout) -> anyhow::Result<()> {
        let act = layout.offsets.lockdown_bpf_read.into();
        let load = || calls::load_memory_reader(calls::SOCKET_FILTER);
        self.expect(Test::Lockdown, act, load)
    }

    fn bpf(&self) -> anyhow::Result<()> {
        let load = || calls::load_memory_reader(calls::KPROBE);
        self.expect(Test::BpfLoad, calls::KPROBE.into(), load)
    }

    fn seal(&self, layout: &KernelLayout) -> anyhow::Result<()> {
        let map = pins::channels().join("binauth_events");
        let open = || MapData::from_pin(&map).map_err(io::Error::other);
        self.expect(Test::Seal, Hook::Bpf as u64, open)
            .context("opening a map")?;
        // If the hook lets this be made, it is removed with the old pins.
        let directory = Path::new(paths::PINS).join("self-test");
        self.expect(Test::Seal, Hook::Write as u64, || {
            fs::create_dir(&directory)
        })
        .context("changing the pins")?;
        self.bpf().context("loading a BPF program")?;
        self.lockdown(layout).context("reading kernel memory")
    }
}

/// Takes a file through a copy-up, which shows every field of overlayfs that the hooks read.
fn overlay(prober: &Prober) -> anyhow::Result<()> {
    let layers = tempfile::tempdir_in(paths::RUN_DIR)?;
    let overlay = mount_overlay(layers.path()).context("cannot mount an overlay")?;
    let open = |access| openat(&overlay, "file", access | OFlags::CLOEXEC, Mode::empty());
    let layer = |file| anyhow::Ok(prober.describe(file)?.layer);

    let before = File::from(open(OFlags::RDONLY)?);
    ensure!(
        layer(&before)? == Layer::LOWER && prober.recognises_backing_file(&before),
        "they misread a file of a lower layer"
    );
    let after = File::from(open(OFlags::RDWR)?);
    ensure!(
        matches!(layer(&after)?, Layer::UPPER | Layer::COPIED_UP)
            && layer(&before)? == Layer::SPLIT,
        "they missed a copy-up"
    );
    Ok(())
}

/// An overlay with one file. It is attached nowhere, and ends with the descriptor.
fn mount_overlay(layers: &Path) -> io::Result<OwnedFd> {
    let context = fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    for option in ["lowerdir", "upperdir", "workdir"] {
        fs::create_dir(layers.join(option))?;
        fsconfig_set_string(&context, option, layers.join(option))?;
    }
    fs::write(layers.join("lowerdir/file"), "self-test")?;
    fsconfig_create(&context)?;
    let flags = FsMountFlags::FSMOUNT_CLOEXEC;
    Ok(fsmount(&context, flags, MountAttrFlags::empty())?)
}
