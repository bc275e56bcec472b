//! Prints the nanoseconds that one operation takes, for each of several batches. Under `-icount`
//! a nanosecond is an instruction.

use std::{
    env,
    fs::{self, File},
    io,
    process::{Command, Stdio},
    ptr, thread,
    time::{Duration, Instant},
};

use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

const BATCHES: usize = 5;
const BATCH_TIME: Duration = Duration::from_millis(60);
/// Slow operations get fewer batches.
const TOTAL_TIME: Duration = Duration::from_millis(1500);
/// One this slow is hashing at every run, so its first run is as good as any.
const HOPELESS: Duration = Duration::from_secs(3);
const WRITE_OPENS: u32 = 100_000;

fn main() -> io::Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["spawn", command @ ..] => batches(1, || spawn(command)),
        ["once", command @ ..] => {
            // The first spawn of any process costs more.
            spawn(&["/bin/true"])?;
            println!("{}", timed(1, || spawn(command))?.as_nanos());
            Ok(())
        }
        ["until-changed", path, command @ ..] => {
            let before = fs::read(path)?;
            let wait = || {
                spawn(command)?;
                while fs::read(path)? == before {
                    thread::sleep(Duration::from_millis(1));
                }
                Ok(())
            };
            println!("{}", timed(1, wait)?.as_nanos());
            Ok(())
        }
        ["mmap", path] => {
            let file = File::open(path)?;
            batches(1, || map_and_unmap(&file))
        }
        ["new-code"] => map_new_code(),
        ["open-read", path] => batches(1, || File::open(path).map(drop)),
        ["open-write", path] => batches(WRITE_OPENS / BATCHES as u32, || {
            File::options().write(true).open(path).map(drop)
        }),
        _ => Err(io::Error::other(
            "usage: measure spawn|once COMMAND... | until-changed FILE COMMAND... \
             | mmap|open-read|open-write FILE | new-code",
        )),
    }
}

fn spawn(command: &[&str]) -> io::Result<()> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let status = Command::new(program)
        .args(arguments)
        .stdout(Stdio::null())
        .status()?;
    if status.success() {
        Ok(())
    } else {
        Err(io::Error::other(format!("{program}: {status}")))
    }
}

#[expect(unsafe_code, reason = "the system calls under test")]
fn map_and_unmap(file: &File) -> io::Result<()> {
    let access = ProtFlags::READ | ProtFlags::EXEC;
    // SAFETY: a new mapping that is never accessed.
    unsafe {
        Ok(munmap(
            mmap(ptr::null_mut(), 4096, access, MapFlags::PRIVATE, file, 0)?,
            4096,
        )?)
    }
}

/// Not timed: it shows whether a process may make code of its own.
#[expect(unsafe_code, reason = "the system call under test")]
fn map_new_code() -> io::Result<()> {
    let access = ProtFlags::READ | ProtFlags::WRITE | ProtFlags::EXEC;
    // SAFETY: a new mapping that is never accessed.
    unsafe { mmap_anonymous(ptr::null_mut(), 4096, access, MapFlags::PRIVATE) }?;
    Ok(())
}

fn timed(count: u32, operation: impl Fn() -> io::Result<()>) -> io::Result<Duration> {
    let start = Instant::now();
    (0..count).try_for_each(|_| operation())?;
    Ok(start.elapsed())
}

fn batches(least: u32, operation: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let first = timed(1, &operation)?;
    if first > HOPELESS && env::var_os("NOTHING_CACHED").is_some() {
        println!("{}", first.as_nanos());
        return Ok(());
    }
    let estimate = if first > BATCH_TIME {
        first
    } else {
        timed(4, &operation)? / 4
    };
    let count = least.max(BATCH_TIME.div_duration_f64(estimate) as u32);
    let start = Instant::now();
    let mut ballast = Vec::new();
    for _ in 0..BATCHES {
        // With some numbers of open files, every open takes the kernel's slow way to allocate one.
        // This keeps such a number from lasting through all the batches.
        ballast.push(File::open("/dev/null")?);
        println!(
            "{:.1}",
            timed(count, &operation)?.as_nanos() as f64 / f64::from(count)
        );
        if start.elapsed() > TOTAL_TIME {
            break;
        }
    }
    Ok(())
}
