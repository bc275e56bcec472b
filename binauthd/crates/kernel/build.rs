//! Builds the BPF programs, which need `bpf-linker` and the source of `core`.

use std::{
    env,
    error::Error,
    fs, io,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use object::{
    build::elf::{Builder, SectionData},
    elf::SHT_STRTAB,
};

const TARGET: &str = "bpfel-unknown-none";
const FIX: &str = "run `cargo xtask setup` in a checkout of binauth";
/// Each with its program and that one's features.
const OBJECTS: [(&str, &str, &str); 5] = [
    ("full.o", "binauth-ebpf", ""),
    ("lean.o", "binauth-ebpf", "lean"),
    ("full-direct.o", "binauth-ebpf", "direct"),
    ("lean-direct.o", "binauth-ebpf", "lean,direct"),
    ("binauth-watch.o", "binauth-watch", ""),
];

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            println!("cargo::error={message}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<(), String> {
    println!("cargo::rerun-if-changed=../../../binauth-ebpf/src");
    println!("cargo::rerun-if-changed=../../../binauth-ebpf/Cargo.toml");
    println!("cargo::rerun-if-changed=../../../binauth-common/src");
    let out = PathBuf::from(variable("OUT_DIR")?);
    let target_dir = env::var_os("BINAUTH_BPF_TARGET_DIR").map_or(out.join("bpf"), PathBuf::from);
    let flags = [
        format!(
            "--cfg=bpf_target_arch=\"{}\"",
            variable("CARGO_CFG_TARGET_ARCH")?
        ),
        format!("-Clinker={}", linker()?.display()),
        // Frames are scarce, so closures too are inlined unless they say otherwise.
        "-Cllvm-args=--inline-threshold=100000".into(),
        "-Cdebuginfo=2".into(),
        "-Clink-arg=--btf".into(),
        // Or every run of zeros is a call of `memset`, which goes by bytes.
        "-Clink-arg=--disable-expand-memcpy-in-order".into(),
    ];
    // Builds for other profiles and architectures share that directory, and its files' names.
    let _turn =
        take_turn(&target_dir).map_err(|error| format!("{}: {error}", target_dir.display()))?;
    let built = target_dir.join(TARGET).join("release");
    for (name, program, features) in OBJECTS {
        // 32-bit instructions make the code shorter, but the verifier of Linux 6.1 loses track of them.
        let cpu = if features.contains("direct") {
            "v3"
        } else {
            "v2"
        };
        let flags = format!("{}\x1f-Ctarget-cpu={cpu}", flags.join("\x1f"));
        let status = Command::new(variable("CARGO")?)
            .current_dir("../../../binauth-ebpf")
            .args(["build", "--release", "--locked", "-Zbuild-std=core"])
            .args(["--target", TARGET, "--bin", program, "--features", features])
            .arg("--target-dir")
            .arg(&target_dir)
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", core_source()?)
            .env("CARGO_ENCODED_RUSTFLAGS", flags)
            .env("CARGO_INCREMENTAL", "0")
            // Set by clippy, which checks the BPF crate by itself.
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .status()
            .map_err(|error| format!("cannot run cargo: {error}"))?;
        if !status.success() {
            return Err("the BPF programs failed to build".into());
        }
        copy_without_dwarf(&built.join(program), &out.join(name))
            .map_err(|error| format!("cannot copy {program}: {error}"))?;
    }
    Ok(())
}

/// BTF is made from DWARF, which is five sixths of an object and would be parsed at every start.
fn copy_without_dwarf(from: &Path, to: &Path) -> Result<(), Box<dyn Error>> {
    let (bytes, mut stripped) = (fs::read(from)?, Vec::new());
    let mut elf = Builder::read(&bytes[..])?;
    for section in &mut elf.sections {
        let name = section.name.strip_prefix(b".rel").unwrap_or(&section.name);
        section.delete = name.starts_with(b".debug_");
    }
    // LLVM has one table for the names of sections and symbols, and the builder needs two.
    let names = elf.sections.add();
    (names.name, names.sh_type) = (".shstrtab".into(), SHT_STRTAB);
    names.data = SectionData::SectionString;
    elf.write(&mut stripped)?;
    Ok(fs::write(to, stripped)?)
}

fn take_turn(directory: &Path) -> io::Result<fs::File> {
    fs::create_dir_all(directory)?;
    let lock = fs::File::create(directory.join("turn.lock"))?;
    lock.lock().map(|()| lock)
}

fn variable(name: &str) -> Result<String, String> {
    env::var(name).map_err(|error| format!("{name}: {error}"))
}

/// Where `cargo xtask setup` keeps its tools.
fn cache() -> PathBuf {
    let home = || env::home_dir().unwrap_or_default().join(".cache");
    env::var_os("XDG_CACHE_HOME")
        .map_or_else(home, PathBuf::from)
        .join("binauth")
}

fn linker() -> Result<PathBuf, String> {
    let path = env::var_os("PATH").unwrap_or_default();
    std::iter::once(cache().join("tools/bin"))
        .chain(env::split_paths(&path))
        .map(|directory| directory.join("bpf-linker"))
        .find(|linker| linker.is_file())
        .ok_or(format!("bpf-linker is not installed; {FIX}"))
}

fn core_source() -> Result<PathBuf, String> {
    let sysroot = rustc(&["--print", "sysroot"])?;
    let version = rustc(&["--version"])?;
    let number = version.split(' ').nth(1).unwrap_or_default();
    [
        Path::new(sysroot.trim()),
        &cache().join(format!("rust-src-{number}")),
    ]
    .map(|root| root.join("lib/rustlib/src/rust/library"))
    .into_iter()
    .find(|library| library.join("core").is_dir())
    .ok_or(format!(
        "the source of core is missing; run `rustup component add rust-src`, or {FIX}"
    ))
}

fn rustc(arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(variable("RUSTC")?).args(arguments).output();
    let output = output.map_err(|error| format!("cannot run rustc: {error}"))?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
