use std::{fs, os::unix::fs::symlink};

use indicatif::ProgressBar;
use md5::{Digest, Md5};

use super::*;
use crate::installed::check_all;

#[test]
fn enrols_intact_code_where_it_is_and_names_the_rest() {
    const CODE: &str = "#!/bin/sh\n";
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().canonicalize().unwrap();
    let (top, md5) = (root.to_str().unwrap(), hex::encode(Md5::digest(CODE)));
    let write = |name: &str, content: &str| {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), content).unwrap();
    };
    for name in [
        "usr/bin/good",
        "usr/bin/moved.real",
        "etc/my job",
        "db/info/gone.postrm",
    ] {
        write(name, CODE);
    }
    write("usr/bin/altered", "#!/bin/bash\n");
    write("etc/settings", "edited");
    symlink("usr/bin", root.join("bin")).unwrap();
    let names = [
        "bin/good",
        "bin/moved",
        "bin/altered",
        "bin/lost",
        "etc/settings",
    ];
    let list = names.map(|name| format!("{top}/{name}\n")).concat();
    let sums = names.map(|name| format!("{md5}  {}/{name}\n", &top[1..]));
    write("db/info/tool:amd64.list", &format!("/.\n{top}/bin\n{list}"));
    write("db/info/tool:amd64.md5sums", &sums.concat());
    write("db/info/gone.list", &format!("{top}/etc/my job\n"));
    write("db/info/format", "1\n");
    write(
        "db/diversions",
        &format!("{top}/bin/moved\n{top}/bin/moved.real\n:\n"),
    );
    write(
        "db/status",
        &format!(
            "Package: gone\nStatus: deinstall ok config-files\nArchitecture: all\nVersion: 1\n\
             Conffiles:\n {top}/etc/my job {md5} obsolete\n\n\
             Package: tool\nStatus: install ok installed\nArchitecture: amd64\n\
             Multi-Arch: same\nSource: tools (2)\nVersion: 2+b1\n"
        ),
    );

    let files = Database::open(&root.join("db"), None)
        .unwrap()
        .files()
        .unwrap();
    let scanned = check_all(&files, &ProgressBar::hidden());

    assert_eq!(
        scanned
            .records
            .iter()
            .map(|record| record.path.as_path())
            .collect::<Vec<_>>(),
        [
            "etc/my job",
            "db/info/gone.postrm",
            "usr/bin/good",
            "usr/bin/moved.real"
        ]
        .map(|name| root.join(name))
    );
    let origin = &scanned.records[2].origin;
    assert!(origin.id.ends_with("/tool@2%2Bb1?arch=amd64"));
    assert_eq!(
        origin.attributes.values().collect::<Vec<_>>(),
        ["tools", "2"]
    );
    assert_eq!(
        scanned
            .skipped
            .iter()
            .map(|item| (item.path.as_path(), &*item.reason))
            .collect::<Vec<_>>(),
        [
            (
                &*root.join("usr/bin/altered"),
                "altered since its package was installed"
            ),
            (&*root.join("usr/bin/lost"), "missing")
        ]
    );
}
