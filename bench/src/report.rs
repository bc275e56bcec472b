//! The results as Markdown tables.

use crate::samples::Results;

/// Name, description, and the target for binauth's overhead.
pub const WORKS: [(&str, &str, &str); 12] = [
    ("noop", "spawn a no-op", "IMA's"),
    ("big", "spawn a 40 MB no-op", "IMA's"),
    ("ls", "ls /", "IMA's"),
    ("sh", "sh /dev/null", "IMA's"),
    ("perl", "perl app.pl", "2%"),
    ("python", "python3 app.py", "2%"),
    ("libraries", "load 278 libraries", "0.5%"),
    ("gcc", "gcc hw.c", "0.3%"),
    ("make", "make, four files", "0.3%"),
    ("mmap", "executable mmap + munmap", "10%"),
    ("open-read", "open for reading", "4%"),
    ("open-write", "open for writing", "6%"),
];

pub const CONTENDERS: [(&str, &str); 6] = [
    ("binauth", "binauth"),
    ("logged", "runs logged"),
    ("hardened", "all settings on"),
    ("ima", "IMA, measuring"),
    ("fapolicyd", "fapolicyd"),
    ("uncached", "cache = false"),
];

pub fn tables(results: &Results) -> String {
    let tables = [
        (
            "instructions",
            "Warm overhead, in instructions",
            instructions(results),
        ),
        ("instructions", "A no-op, further", no_op(results)),
        (
            "wall",
            "Warm cost by the wall clock, as a multiple of none",
            wall(results),
        ),
        ("contention", "Two CPUs", contention(results)),
        ("service", "The service", service(results)),
        ("scale", "Scale", scale(results)),
        ("scale", "Peak memory at 500,000 records", peaks(results)),
        ("packages", "Packages", packages(results)),
        ("installer", "Installers", installer(results)),
        ("containers", "Containers", containers(results)),
        ("fleet", "Bundles and attestation", fleet(results)),
    ];
    let present = tables
        .into_iter()
        .filter(|(section, ..)| results.has(section));
    Vec::from_iter(present.map(|(_, title, rows)| format!("## {title}\n\n{}", markdown(&rows))))
        .join("\n")
}

type Row = Vec<Option<String>>;

fn row(labels: &[&str], cells: impl IntoIterator<Item = Option<String>>) -> Row {
    labels
        .iter()
        .map(|&label| Some(label.into()))
        .chain(cells)
        .collect()
}

fn markdown(rows: &[Row]) -> String {
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        let cells = Vec::from_iter(row.iter().map(|cell| cell.as_deref().unwrap_or("not run")));
        text += &format!("| {} |\n", cells.join(" | "));
        if index == 0 {
            text += &format!("|{}\n", "---|".repeat(cells.len()));
        }
    }
    text
}

/// A percentage, or a multiple where that is easier to read.
pub fn overhead(ratio: f64) -> String {
    match ratio {
        ..1.5 => format!("{:+.2}%", 100.0 * (ratio - 1.0)),
        ..20.0 => format!("{ratio:.1}×"),
        _ => format!("{ratio:.0}×"),
    }
}

fn titles() -> [Option<String>; CONTENDERS.len()] {
    CONTENDERS.map(|(_, title)| Some(title.into()))
}

fn instructions(results: &Results) -> Vec<Row> {
    let section = "instructions";
    let rows = WORKS.map(|(work, title, target)| {
        let none = results
            .get(section, work, "none")
            .map(|none| format!("{:.0} ±{:.2}%", none.median, none.spread()));
        let cells = CONTENDERS.map(|(contender, _)| {
            let spread = results.get(section, work, contender)?.spread();
            let spread = if contender == "binauth" {
                format!(" ±{spread:.2}")
            } else {
                String::new()
            };
            Some(overhead(results.ratio(section, work, contender)?) + &spread)
        });
        row(&[title, target], [none].into_iter().chain(cells))
    });
    [row(&["Work", "Target", "None"], titles())]
        .into_iter()
        .chain(rows)
        .collect()
}

fn no_op(results: &Results) -> Vec<Row> {
    let drift = results.ratio("instructions", "noop", "detached");
    let logging = results.get("instructions", "daemon-per-run", "logged");
    vec![
        row(&["Measure", "Result"], []),
        row(
            &["After the hooks were detached, over before they were attached"],
            [drift.map(overhead)],
        ),
        row(
            &["The daemon's work for a logged run"],
            [logging.map(|it| format!("{:.0}", it.median))],
        ),
    ]
}

fn wall(results: &Results) -> Vec<Row> {
    let rows = WORKS.map(|(work, title, _)| {
        let cells = ["none"]
            .into_iter()
            .chain(CONTENDERS.map(|(contender, _)| contender))
            .map(|contender| {
                let spread = results.get("wall", work, contender)?.spread();
                Some(format!(
                    "{:.2} ±{spread:.0}%",
                    results.ratio("wall", work, contender)?
                ))
            });
        row(&[title], cells)
    });
    [row(&["Work", "None"], titles())]
        .into_iter()
        .chain(rows)
        .collect()
}

fn contention(results: &Results) -> Vec<Row> {
    let get = |work: &str, contender| results.get("contention", work, contender);
    let line = |title, work| {
        let cells = ["none", "binauth"].map(|contender| {
            let alone = get(&format!("{work}-alone"), contender)?;
            let together = get(&format!("{work}-together"), contender)?;
            Some(format!("{:.2}×", together.median / alone.median))
        });
        row(&[title], cells)
    };
    let count = |work| Some(get(work, "binauth")?.median);
    let changed = || {
        Some(format!(
            "{} of {}",
            count("changed-entries")?,
            count("shared-entries")?
        ))
    };
    vec![
        row(&["Measure", "None", "binauth"], []),
        line("Time to spawn a no-op, on two CPUs over one", "noop"),
        line("Time of mmap + munmap, on two CPUs over one", "mmap"),
        row(
            &["Entries of the shared maps that this work changed", ""],
            [changed()],
        ),
    ]
}

fn service(results: &Results) -> Vec<Row> {
    let value = |work, contender| Some(results.get("service", work, contender)?.median);
    let own = |work| value(work, "binauth");
    let boot = || {
        Some(format!(
            "{} on {}",
            overhead(own("boot")? / value("boot", "none")?),
            millions(value("boot", "none")?)
        ))
    };
    let first_run = || Some(format!("{:.2}×", own("first-run")? / own("second-run")?));
    let hashing = || {
        Some(format!(
            "{:.0}%",
            100.0 * value("enrol-hashing", "openssl")? / own("enrol-hashing")?
        ))
    };
    vec![
        row(&["Measure", "Target", "Result"], []),
        row(&["Boot to multi-user, in instructions", "+10%"], [boot()]),
        row(
            &["Of which the daemon's start", ""],
            [own("daemon-start").map(millions)],
        ),
        row(
            &["Cache hits over builds and service work", "99.9%"],
            [own("hit-rate").map(|rate| format!("{rate:.2}%"))],
        ),
        row(
            &["First run of the 40 MB program, over the second", "1.1×"],
            [first_run()],
        ),
        row(
            &["Enrolment's hashing speed, over openssl's", "80%"],
            [hashing()],
        ),
        row(
            &[
                "Idle daemon, instructions a second",
                "2000000, or 0.2% of a CPU",
            ],
            [own("idle").map(|count| format!("{count:.0}"))],
        ),
        row(
            &["Daemon's RSS on a stock host", "30 MiB"],
            [own("rss-stock").map(mebibytes)],
        ),
    ]
}

fn millions(count: f64) -> String {
    format!("{:.0} M", count / 1e6)
}

fn mebibytes(kibibytes: f64) -> String {
    format!("{:.1} MiB", kibibytes / 1024.0)
}

fn scale(results: &Results) -> Vec<Row> {
    let line = |title, work, show: fn(f64) -> String| {
        row(
            &[title],
            ["5000", "50000", "500000"]
                .map(|size| Some(show(results.get("scale", work, size)?.median))),
        )
    };
    let (whole, millions) = (
        |count| format!("{count:.0}"),
        |count| format!("{:.1} M", count / 1e6),
    );
    vec![
        line("Records", "records", whole),
        line("Cache hit (mmap + munmap), instructions", "hit", whole),
        line("One enrolment, instructions", "enrol-one", millions),
        line("Daemon's start, instructions", "start", millions),
        line("Daemon's RSS", "rss", mebibytes),
        line(
            "Daemon's RSS right after the import",
            "rss-after-import",
            mebibytes,
        ),
        line("Kernel memory", "kernel-memory", mebibytes),
    ]
}

fn peaks(results: &Results) -> Vec<Row> {
    let line = |title, work| {
        let peak = |process| Some(mebibytes(results.get("scale", work, process)?.median));
        row(&[title, "150 MiB"], ["command", "daemon"].map(peak))
    };
    vec![
        row(&["Work", "Target", "The command", "The daemon"], []),
        line("An apt transaction", "apt"),
        line("list", "list"),
        line("export, as CycloneDX", "export"),
    ]
}

fn packages(results: &Results) -> Vec<Row> {
    let line = |title, section, unit| {
        let none = (results.get(section, "install", "none"))
            .map(|none| format!("{:.1} {unit}", none.median / 1e9));
        let added = results.ratio(section, "install", "binauth").map(overhead);
        row(&[title, "15%"], [none, added])
    };
    vec![
        row(
            &["apt installs 50 packages", "Target", "None", "binauth"],
            [],
        ),
        line("Instructions", "packages", "G"),
        line("Wall clock, on two CPUs", "packages-wall", "s"),
    ]
}

fn installer(results: &Results) -> Vec<Row> {
    let none = results.get("installer", "pip", "none");
    let none = none.map(|none| format!("{:.1} G ±{:.2}%", none.median / 1e9, none.spread()));
    let added = results.ratio("installer", "pip", "binauth").map(overhead);
    vec![
        row(&["Work", "Target", "None", "binauth install"], []),
        row(&["pip installs setuptools", "10%"], [none, added]),
    ]
}

fn containers(results: &Results) -> Vec<Row> {
    let get = |work: &str, part| Some(results.get("containers", work, part)?.median);
    let mut rows = vec![row(
        &["Work", "Target", "None", "binauth", "Hooks", "Daemon"],
        [],
    )];
    for runtime in ["crun", "runc"] {
        for (work, title) in [("start", ""), ("crowded", ", beside 200 containers")] {
            let work = format!("{work}-{runtime}");
            let [none, hooks, daemon] = ["none", "hooks", "daemon"].map(|part| get(&work, part));
            let added = || Some(overhead(1.0 + (hooks? + daemon?) / none?));
            let part = |count: Option<f64>| Some(format!("{:.1} M", count? / 1e6));
            rows.push(row(
                &[&format!("podman run, on {runtime}{title}"), "1%"],
                [none.map(millions), added(), part(hooks), part(daemon)],
            ));
        }
        let work = format!("exec-{runtime}");
        let none = get(&work, "none").map(|count| format!("{count:.0}"));
        let added = results.ratio("containers", &work, "binauth").map(overhead);
        rows.push(row(
            &[&format!("spawn a no-op inside, on {runtime}"), "2.5%"],
            [none, added],
        ));
    }
    rows
}

fn fleet(results: &Results) -> Vec<Row> {
    let get = |work| results.get("fleet", work, "binauth");
    let added = |title, work| {
        row(
            &[title],
            [results.ratio("fleet", work, "measuring").map(overhead)],
        )
    };
    let line =
        |title, work, show: fn(f64) -> String| row(&[title], [get(work).map(|it| show(it.median))]);
    let delay =
        get("delay").map(|it| format!("{:.0} ms, at most {:.0} ms", it.median / 1e6, it.max / 1e6));
    vec![
        row(&["Measure", "Result"], []),
        added(
            "Spawn a no-op, with the measurement list over without",
            "noop",
        ),
        added("Executable mmap + munmap, likewise", "mmap"),
        row(
            &["From starting a new program to the PCR's extend, by the wall clock"],
            [delay],
        ),
        line(
            "Applying a bundle of 100,000 records",
            "first-bundle",
            millions,
        ),
        line(
            "Applying the next, which differs in ten",
            "next-bundle",
            millions,
        ),
        line("Daemon's RSS afterwards", "rss", mebibytes),
    ]
}
