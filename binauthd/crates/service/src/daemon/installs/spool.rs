//! Keeps each installer's traces in a file, so that a restart of the daemon loses none.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use binauth_common::install::Act;
use binauth_host::files;
use binauth_kernel::Trace;
use binauth_policy::{Device, FilePlace, RawPath, paths};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Line(u16, u64, u8, u32, RawPath);

fn file_of(installer: u32) -> PathBuf {
    Path::new(paths::TRACES).join(installer.to_string())
}

fn encode(traces: &[Trace]) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for trace in traces {
        let (device, path) = (trace.place.device.0, trace.place.path.as_path().into());
        let line = Line(trace.act.0, trace.time, trace.profile, device, path);
        serde_json::to_writer(&mut lines, &line)?;
        lines.push(b'\n');
    }
    Ok(lines)
}

/// Starts the file afresh.
pub(super) fn replace(installer: u32, traces: &[Trace]) -> io::Result<()> {
    files::create_private_dir(paths::TRACES.as_ref())?;
    let lines = encode(traces)?;
    files::replace(&file_of(installer), |file| file.write_all(&lines))
}

pub(super) fn append(installer: u32, traces: &[Trace]) -> io::Result<()> {
    let mut file = File::options().append(true).open(file_of(installer))?;
    file.write_all(&encode(traces)?)
}

pub(super) fn read(installer: u32) -> io::Result<Vec<Trace>> {
    let lines = fs::read(file_of(installer))?;
    let decode = |line: serde_json::Result<Line>| {
        let Line(act, time, profile, device, path) = line?;
        let place = FilePlace {
            device: Device(device),
            path: path.as_path().into(),
        };
        Ok(Trace {
            installer,
            act: Act(act),
            time,
            profile,
            place,
        })
    };
    let lines = serde_json::Deserializer::from_slice(&lines).into_iter();
    lines.map(decode).collect()
}

pub(super) fn remove(installer: u32) -> io::Result<()> {
    files::remove(&file_of(installer))
}
