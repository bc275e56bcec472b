//! Modules, kexec, BPF and raw memory.

use std::fs::{self, File};

use guest_tests::RUNNER;
use rustix::{
    fs::SealFlags,
    io::{Errno, Result},
    system::{delete_module, finit_module, init_module},
};

use crate::support::*;

const OPEN: &str = "[profile.host]\nkernel = 'open'";

/// The outcome of loading the module by modprobe, as a file, and as a buffer.
fn load_each_way(module: &str) -> [bool; 3] {
    const COMPRESSED_FILE: i32 = 4;
    let flags = if module.ends_with(".xz") {
        COMPRESSED_FILE
    } else {
        0
    };
    let outcome = |result: Result<()>| {
        assert!(matches!(result, Ok(()) | Err(Errno::PERM)), "{result:?}");
        result.is_ok() && delete_module(c"dummy", 0).is_ok()
    };
    [
        outcome(
            (try_sh("modprobe dummy").code == Some(0))
                .then_some(())
                .ok_or(Errno::PERM),
        ),
        outcome(finit_module(File::open(module).unwrap(), c"", flags)),
        outcome(init_module(&fs::read("/share/plain.ko").unwrap(), c"")),
    ]
}

pub(super) fn only_enrolled_modules_load() {
    let module = sh("directory=/usr/lib/modules/$(uname -r); mkdir -p $directory
        cp /share/dummy.ko* $directory; depmod 2>/dev/null; ls $directory/dummy.ko*");
    assert_eq!(load_each_way(&module), [false; 3]);
    let event = event_for(&module, "module");
    assert_eq!(
        [&event["verdict"], &event["reason"]],
        ["denied", "not-enrolled"]
    );
    assert_eq!(attached("kernel_read_file"), 1);
    {
        let _open = configured(OPEN);
        assert_eq!(load_each_way(&module), [true; 3]);
        assert_eq!(attached("kernel_read_file"), 0);
    }
    enroll(&module);
    binauth!("revoke", "--digest", digest(&module)).succeeds();
    assert_eq!(load_each_way(&module), [false; 3]);
    sh(RESTART);
    assert_eq!(load_each_way(&module), [false; 3]);
    binauth!("revoke", "--undo", "--digest", digest(&module)).succeeds();
    assert_eq!(load_each_way(&module), [true; 3]);

    let mut changed = fs::read("/share/plain.ko").unwrap();
    *changed.last_mut().unwrap() ^= 1;
    assert_eq!(init_module(&changed, c""), Err(Errno::PERM));
    binauth!("revoke", module).succeeds();
    assert_eq!(load_each_way(&module), [false; 3]);
}

pub(super) fn a_module_that_could_take_over_needs_an_exception() {
    enter_test_directory();
    sh(r"cp /share/plain.ko tame.ko
        LC_ALL=C sed 's/rtnl_link_unregister/kallsyms_lookup_name/g' tame.ko >wild.ko");
    enroll("tame.ko");
    binauth!("enroll", "wild.ko")
        .exits(1)
        .says("kallsyms_lookup_name (symbol-lookup)");
    assert_eq!(explained("wild.ko"), "not-enrolled");
    binauth!("enroll", "--allow-imports", "symbol-lookup", "wild.ko").succeeds();
    binauth!("revoke", ".").succeeds();
}

pub(super) fn only_enrolled_kernels_are_kexeced() {
    let directory = enter_test_directory();
    sh("cp /share/vmlinuz .; echo initramfs >initrd");
    let load = || {
        load_kexec_files(
            &File::open("vmlinuz").unwrap(),
            &File::open("initrd").unwrap(),
        )
    };
    {
        let _open = configured(OPEN);
        assert_eq!((load(), load_kexec_segments()), (Ok(()), Ok(())));
    }
    assert_eq!(
        (load(), load_kexec_segments()),
        (Err(Errno::PERM), Err(Errno::PERM))
    );
    enroll("vmlinuz");
    assert_eq!(load(), Err(Errno::PERM));
    assert_eq!(
        event_for(&format!("{directory}/initrd"), "kexec")["reason"],
        "not-enrolled"
    );
    enroll("initrd");
    assert_eq!(load(), Ok(()));

    // As kexec-tools passes it.
    let from_memory = |image: &[u8]| {
        let image = memfd(image, SealFlags::empty());
        let reopened = File::open(path_of(&image)).unwrap();
        load_kexec_files(&reopened, &File::open("initrd").unwrap())
    };
    let mut image = fs::read("vmlinuz").unwrap();
    assert_eq!(from_memory(&image), Ok(()));
    image[1 << 20] ^= 1;
    assert_eq!(from_memory(&image), Err(Errno::PERM));
}

pub(super) fn tracing_programs_and_raw_memory_can_be_closed() {
    const HARDENED: &str = "[profile.host]\nbpf = 'listed'\nraw_memory = 'closed'";
    install_the_msr_driver();
    let works = || {
        let has_memory = File::open("/dev/mem").is_ok();
        if let Some(port) = ask_for_a_port() {
            assert_eq!(port.is_ok(), has_memory);
            // Writes back what is in MSR_SYSCALL_MASK.
            let register = "modprobe msr; dd if=/dev/cpu/0/msr of=/dev/cpu/0/msr bs=8 count=1 \
                iflag=skip_bytes oflag=seek_bytes conv=notrunc skip=$((0xc0000084)) seek=$((0xc0000084))";
            assert_eq!(try_sh(register).code == Some(0), has_memory);
        }
        [load_bpf_program(KPROBE).is_ok(), has_memory]
    };
    assert_eq!(works(), [true; 2]);
    let settings = configured(HARDENED);
    assert_eq!(works(), [false; 2]);
    assert_eq!(load_bpf_program(SOCKET_FILTER), Ok(()));
    assert_eq!(event_for(RUNNER, "bpf")["reason"], "kernel-access");
    // The daemon can still replace its own hooks.
    let _listed = settings.changed_to(&format!("bpf_loaders = ['{RUNNER}']\n{HARDENED}"));
    assert_eq!(works(), [true, false]);
}
