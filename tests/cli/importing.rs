//! `import --dry-run`, and the package files and options that `enroll` refuses before it needs a
//! daemon.

use std::fs;

use serde_json::json;

use crate::shell::{Ended, IMPORT, sh};

#[test]
fn reads_every_style_of_the_real_sha256sum() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().canonicalize().unwrap();
    let names = [
        " lead",
        "*star",
        "a) = b",
        "back\\slash",
        "new\nline",
        "trail ",
    ];
    for name in names {
        fs::write(root.join(name), name).unwrap();
    }
    for style in ["", "--binary", "--tag", "--zero", "--tag --zero"] {
        let import = sh(
            &root,
            &format!("sha256sum {style} -- * | {IMPORT} sha256sum -"),
        );
        assert_eq!((import.code, &*import.stderr), (0, ""), "{style}");
        let found = Vec::from_iter(
            import
                .lines
                .iter()
                .map(|record| json!([record["path"], record["size"]])),
        );
        assert_eq!(
            found,
            names.map(|name| json!([root.join(name), name.len()])),
            "{style}"
        );
    }
}

#[test]
fn the_listed_digest_wins_and_only_a_differing_file_is_reported() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().canonicalize().unwrap();
    let list =
        "mkdir real; ln -s real link; echo 1 | tee real/absent >real/stale; sha256sum link/* >list";
    let before = sh(&root, &format!("{list}; {IMPORT} sha256sum list"));
    assert_eq!(before.code, 0);
    let after = sh(
        &root,
        &format!("rm real/absent; echo 2 >real/stale; {IMPORT} sha256sum list"),
    );
    assert_eq!(after.code, 1);
    assert_eq!(
        after.stderr,
        format!(
            "binauth: {}/real/stale: differs from the list, and will be refused\n",
            root.display()
        )
    );
    let entries = |import: &Ended| {
        Vec::from_iter(
            import
                .lines
                .iter()
                .map(|record| json!([record["path"], record["sha256"]])),
        )
    };
    assert_eq!(entries(&after), entries(&before));
    assert_eq!(after.lines[0]["path"], json!(root.join("real/absent")));
}

#[test]
fn other_algorithms_are_counted_and_left_out() {
    let directory = tempfile::tempdir().unwrap();
    let list = "echo >a; for sum in md5sum sha1sum sha512sum 'b2sum --tag -l256' sha256sum; do $sum a; done";
    let import = sh(directory.path(), &format!("{list} | {IMPORT} sha256sum -"));
    assert_eq!((import.code, import.lines.len()), (1, 1));
    assert!(
        import
            .stderr
            .contains("skipped 4 entries: its digest is not SHA-256")
    );
}

#[test]
fn an_unreadable_list_gets_its_cause_named() {
    let directory = tempfile::tempdir().unwrap();
    for (script, cause) in [
        (format!("printf 'a\\rb\\r' | {IMPORT} ima -"), "CR alone"),
        (format!("{IMPORT} ima absent"), "No such file"),
        (
            format!("echo x | iconv -t UTF-16 | {IMPORT} sha256sum -"),
            "UTF-16",
        ),
        (
            format!("echo '{{\"rules\": [' | {IMPORT} santa -"),
            "line 2",
        ),
        (
            format!("echo '{{}}' | {IMPORT} keylime -"),
            "no \"digests\"",
        ),
        (
            format!("yes [ | head -n 100000 | {IMPORT} json -"),
            "EOF while parsing",
        ),
    ] {
        let import = sh(directory.path(), &script);
        assert_eq!((import.code, import.lines.len()), (3, 0), "{script}");
        assert!(import.stderr.contains(cause), "{}", import.stderr);
    }
}

#[test]
fn enroll_refuses_bad_packages_and_ids_before_it_asks_the_daemon() {
    let directory = tempfile::tempdir().unwrap();
    for (script, code, cause) in [
        (
            "printf '!<arch>\\ndebian' >a.deb; $B enroll a.deb",
            3,
            "a.deb: it is truncated",
        ),
        (
            "echo '<html>' >a.rpm; $B enroll a.rpm",
            3,
            "neither a .deb nor an .rpm",
        ),
        (
            "$B enroll --id pkg:generic/a a.deb",
            2,
            "its own software ID",
        ),
        ("$B enroll --id tool-1.0 a", 2, "not a package URL"),
        ("$B enroll --packages --product a", 2, "cannot be used with"),
        (
            "$B revoke --id pkg:deb/debian/curl@",
            2,
            "no version follows",
        ),
    ] {
        let ended = sh(directory.path(), script);
        assert_eq!(ended.code, code, "{script}");
        assert!(ended.stderr.contains(cause), "{}", ended.stderr);
    }
}

#[test]
fn a_link_is_followed_to_a_list_and_never_enrolled() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path().canonicalize().unwrap();
    let make = "echo >real; ln -s real link; mkdir lists; ln -s ../trust lists/trust
        entry() { echo $PWD/$1 1 $(sha256sum <real | cut -c-64); }; entry real >trust";
    let import = sh(&root, &format!("{make}; {IMPORT} fapolicyd lists"));
    assert_eq!((import.code, import.lines.len()), (0, 1));

    let change = "sed -i 'p; s/real/link/' trust; ln -s absent lists/lost";
    let import = sh(&root, &format!("{change}; {IMPORT} fapolicyd lists"));
    assert_eq!((import.code, import.lines.len()), (1, 1));
    assert_eq!(import.lines[0]["path"], json!(root.join("real")));
    for named in ["is a symbolic link", "/link\n", "lists/lost\n"] {
        assert!(import.stderr.contains(named), "{}", import.stderr);
    }
}

#[test]
fn deep_nesting_in_an_entry_is_named() {
    let nested = "{ printf '{\"a\":'; yes [ | head -n 100000; yes ] | head -n 100000; echo }; }";
    let import = sh("/".as_ref(), &format!("{nested} | {IMPORT} json -"));
    assert_eq!((import.code, import.lines.len()), (1, 0));
    assert!(
        import.stderr.contains("recursion limit"),
        "{}",
        import.stderr
    );
}
