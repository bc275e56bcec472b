use std::{fs, path::PathBuf};

use binauth_host::scan_file::OpenFile;
use indicatif::ProgressBar;
use proptest::prelude::*;
use test_support::{made_by, seeded};

use super::{metadata::Claim, *};
use crate::{contents::describe, tree};

/// `PATH ID COMPONENT...` for each file that `script` makes and that is more than generic.
fn described(script: &str, keeps_id: bool) -> Vec<String> {
    let directory = made_by(&format!(
        "put() {{ mkdir -p \"$(dirname \"$1\")\"; printf \"$2\" >\"$1\"; }}\n{script}"
    ));
    let root = directory.path().canonicalize().unwrap();
    let mut records = tree::scan(std::slice::from_ref(&root), None, &ProgressBar::hidden()).records;
    assert!(describe(&mut records, |_| keeps_id).skipped.is_empty());
    let lines = records.iter().filter_map(|record| {
        let ids = record.origin.ids().filter(|id| !id.contains("generic"));
        let ids = Vec::from_iter(ids).join(" ");
        let path = record.path.as_path().strip_prefix(&root).unwrap();
        assert_eq!(is_from_tree(&record.origin), !keeps_id && !ids.is_empty());
        (!ids.is_empty()).then(|| format!("{} {ids}", path.display()))
    });
    lines.collect()
}

#[test]
fn a_python_package_owns_what_it_lists() {
    let script = r#"put bin/tool '#!python'; put bin/other '#!python'; mkdir lib; cd lib
        put a/x,y.py 1; put a/b.py 2; put a/__pycache__/b.cpython-313.pyc 3; put a/unlisted.py 4
        put A.dist-info/METADATA '\357\273\277name: My_.Tool\r\nVersion: 1.0+cpu\r\n\r\nName: text'
        put A.dist-info/RECORD '"a/x,y.py",,\r\n./a/b.py,sha256=x,1\r\n\r\n../bin/tool,,\r\n'"#;
    let paths = "bin/tool lib/a/__pycache__/b.cpython-313.pyc lib/a/b.py lib/a/x,y.py";
    let expected = paths.split(' ');
    let expected = expected.map(|path| format!("{path} pkg:pypi/my-tool@1.0%2Bcpu"));
    let expected: Vec<_> = expected.collect();
    assert_eq!(described(script, false), expected);
    assert_eq!(described(script, true), expected);
}

#[test]
fn of_two_versions_lists_the_one_with_the_files_digest_counts() {
    let script = r#"put a.py new; put same.py same
        sum() { printf $1 | openssl sha256 -binary | basenc --base64url | tr -d =; }
        list() { put a-$1.dist-info/METADATA "Name: a\nVersion: $1\n"
            put a-$1.dist-info/RECORD "a.py,sha256=$(sum $2),3\nsame.py,sha256=$(sum same),4\n"; }
        list 10 new; list 9 old; touch -d yesterday a-9.dist-info"#;
    assert_eq!(
        described(script, false),
        ["a.py pkg:pypi/a@10", "same.py pkg:pypi/a@10"]
    );
    let swapped = format!("{script}; touch -d tomorrow a-9.dist-info");
    assert_eq!(described(&swapped, false)[0], "a.py pkg:pypi/a@10");
}

#[test]
fn an_npm_package_owns_its_directory() {
    let script = r#"manifest() { put $1/package.json "{\"name\":\"$2\",\"version\":\"1.0.0\"$3}"; }
        manifest . home; put run.sh :; put index.js 1
        manifest app app ',"private":true'; put app/index.js 1; cd app
        manifest node_modules/@s/a @s/a; put node_modules/@s/a/build/run.sh :
        manifest node_modules/@s/a/test fixture; put node_modules/@s/a/test/t.js 1
        manifest node_modules/@s/a/node_modules/alias b; put node_modules/@s/a/node_modules/alias/i.js 1
        put node_modules/broken/package.json '{'; put node_modules/broken/i.js 1"#;
    assert_eq!(
        described(script, false),
        [
            "app/node_modules/@s/a/build/run.sh pkg:npm/%40s/a@1.0.0",
            "app/node_modules/@s/a/node_modules/alias/i.js pkg:npm/b@1.0.0",
            "app/node_modules/@s/a/test/t.js pkg:npm/%40s/a@1.0.0",
            "index.js pkg:npm/home@1.0.0",
        ]
    );
}

#[test]
fn a_users_metadata_speaks_only_for_that_users_files() {
    let file = PathBuf::from("/bin/sh");
    let id = Purl::new("npm", "", "a", "1");
    let holds = |owner| {
        let id = id.clone();
        Claim { id, owner }.id_for(&file).is_some()
    };
    assert_eq!([0, 1000].map(holds), [true, false]);
}

#[test]
fn a_go_program_tells_its_modules_and_its_toolchain() {
    xtask::setup::apt_install(&["golang-go"]).unwrap();
    let directory = made_by(
        r#"mkdir dep; echo 'module a.example/Dep' >dep/go.mod; echo 'package dep' >dep/dep.go
        printf 'module a.example/tool\nrequire a.example/Dep v1.2.3\nreplace a.example/Dep => ./dep\n' >go.mod
        printf 'package main\nimport _ "a.example/Dep"\nfunc main() {}\n' >main.go
        /usr/bin/go build -ldflags=-s -o out; /usr/bin/go version out | sed 's/.* go//' >version"#,
    );
    let path = directory.path().join("out");
    let identity = || go::identity(&OpenFile::open(&path).unwrap());
    let origin = identity().unwrap().applied_to(&Origin::default(), false);
    let version = fs::read_to_string(directory.path().join("version")).unwrap();
    assert_eq!(
        Vec::from_iter(origin.ids()),
        [
            "pkg:golang/a.example/tool",
            &format!("pkg:golang/stdlib@{}", version.trim()),
            "pkg:golang/a.example/Dep@v1.2.3",
        ]
    );
    let file = fs::File::options().write(true).open(&path).unwrap();
    for length in (0..file.metadata().unwrap().len()).rev().step_by(4099) {
        file.set_len(length).unwrap();
        identity();
    }
    assert_eq!(
        go::identity(&OpenFile::open("/bin/sh".as_ref()).unwrap()),
        None
    );
}

#[test]
fn a_replaced_go_module_counts_as_its_replacement() {
    let modules = "path\ta.io/m/cmd\nmod\ta.io/m\tv1.0.0\th1:x\ndep\ta.io/old\tv1.0.0\n=>\ta.io/fork\tv2.0.0\th1:y\n";
    for (toolchain, version) in [
        ("go1.20", "1.20.0"),
        ("go1.21rc2", "1.21.0-rc.2"),
        ("go1.22.3 X:boringcrypto", "1.22.3"),
        ("go1.25.1-X:nodwarf5", "1.25.1"),
    ] {
        let origin = go::parse(toolchain, modules).applied_to(&Origin::default(), false);
        assert_eq!(
            Vec::from_iter(origin.ids()).join(" "),
            format!(
                "pkg:golang/a.io/m@v1.0.0 pkg:golang/stdlib@{version} pkg:golang/a.io/fork@v2.0.0"
            )
        );
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_metadata_gives_a_valid_id_or_none(name in "\\PC{0,8}", version in "\\PC{0,8}") {
        let go = go::parse(&format!("go{version}"), &format!("dep\t{name}\tv{version}"));
        let python = python::id(format!("Name: {name}\nVersion: {version}").as_bytes());
        let pom = format!("groupId={name}\nartifactId={name}\nversion={version}");
        for id in go.components.into_iter().chain(python).chain(maven::id(pom.as_bytes())) {
            prop_assert_eq!(id.to_string().parse::<Purl>().unwrap(), id);
        }
    }
}
