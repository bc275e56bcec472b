//! `binauth bundle create`, `show` and `diff`.

use serde_json::{Value, json};

use super::Lab;

const CREATE: &str = "binauth bundle create --key vendor.key --cert vendor.pem";

fn lines(lab: &Lab, script: &str) -> Vec<Value> {
    let output = lab.sh(script);
    Vec::from_iter(
        output
            .lines()
            .map(|line| serde_json::from_str(line).unwrap()),
    )
}

#[test]
fn openssl_agrees_on_who_signed_a_bundle() {
    let lab = Lab::new();
    lab.sh(&format!(
        "{CREATE} --serial 1 --output b.gz program script; zcat b.gz >b
        sed '/^-----BEGIN/,$d' b >content; sed -n '/^-----BEGIN/,$p' b >signature
        openssl cms -verify -binary -inform PEM -in signature -content content \
            -CAfile root.pem -purpose any -out /dev/null
        authority other; sed s/script/scrips/ b >altered"
    ));
    let shown = lab.json("binauth bundle show --json --trust root.pem b.gz");
    assert_eq!(
        [&shown["signer"], &shown["records"]],
        [&json!("CN=vendor"), &json!(2)]
    );
    assert_eq!(shown["sha256"], lab.sh("sha256sum content | cut -c-64"));
    lab.fails(
        "binauth bundle show --trust other.pem b",
        1,
        "not trusted for bundles",
    );
    lab.fails("binauth bundle show altered", 1, "is refused: altered");
    lab.fails("binauth bundle show program", 1, "not a usable bundle");
    lab.fails(
        "head -c 99 b.gz | binauth bundle show -",
        1,
        "not a usable bundle",
    );
    lab.fails(
        "head -c 129M /dev/zero | gzip -1 | binauth bundle show -",
        1,
        "128 MiB",
    );
}

#[test]
fn staged_files_and_packages_get_the_paths_of_the_hosts() {
    let lab = Lab::new();
    lab.sh(&format!(
        r"for stage in one two; do install -D program $stage/opt/app/same; done
        install script one/opt/app/tool; install program two/opt/app/tool
        install -D script deb/bin/hello; mkdir -m 755 deb/DEBIAN
        printf 'Package: hello\nVersion: 1\nArchitecture: all\n' >deb/DEBIAN/control
        dpkg-deb --build deb hello.deb
        {CREATE} --serial 1 --output 1 --root one one/opt/app
        {CREATE} --serial 2 --output 2 --root two two/opt/app hello.deb"
    ));
    let mut changes = lines(&lab, "binauth bundle diff --json 1 2");
    changes.retain(|line| line["change"] != "setting");
    assert_eq!(
        Vec::from_iter(
            changes
                .iter()
                .map(|line| json!([line["change"], line["path"]]))
        ),
        [
            json!(["added", "/bin/hello"]),
            json!(["changed", "/opt/app/tool"])
        ]
    );
}

#[test]
fn a_mistake_writes_no_bundle() {
    let lab = Lab::new();
    lab.sh("signer next next; mkdir stage; { sha256sum $PWD/program; echo torn; } >list");
    let torn = "--list list --format sha256sum";
    for (arguments, code, message) in [
        ("program absent", 3, "absent: missing"),
        ("--root stage program", 2, "not below --root"),
        ("--signer next.pem", 1, "--signer must cover"),
        ("program stage", 1, "stage gives no record"),
        ("--list /dev/null", 1, "/dev/null gives no record"),
        (torn, 1, "--allow-skipped"),
        ("--profiles /dev/null", 3, "/dev/null: it is empty"),
        (
            "--rollout 5,100@2d --expires 1d",
            2,
            "after the bundle expires",
        ),
        ("--rollout 101", 2, "percentage"),
    ] {
        lab.fails(
            &format!("{CREATE} --serial 1 --output b {arguments}"),
            code,
            message,
        );
    }
    lab.fails(&format!("{CREATE} --serial 0 --output b"), 2, "0 is not in");
    lab.sh(&format!(
        "test ! -e b; {CREATE} --serial 1 --output b --signer next.pem --signer root.pem
        {CREATE} --serial 1 --output b {torn} --allow-skipped"
    ));
}

#[test]
fn a_certificate_that_ends_before_its_bundle_is_warned_of() {
    let lab = Lab::new();
    lab.sh("signer vendor root -enddate $(date -u -d '30 days' +%Y%m%d%H%M%SZ)");
    let warns = |options| {
        let said = lab.sh(&format!("{CREATE} --serial 1 --output b {options} 2>&1"));
        said.contains("certificate expires")
    };
    assert_eq!(
        ["--expires 29d", "--expires 31d", "--rollout 5,100@31d"].map(warns),
        [false, true, true]
    );
}

#[test]
fn a_packaged_module_is_known_decompressed_too() {
    let lab = Lab::new();
    lab.sh(&format!(
        r"install -D -m 644 program deb/lib/modules/1/a.ko; xz deb/lib/modules/1/a.ko
        mkdir -m 755 deb/DEBIAN
        printf 'Package: a\nVersion: 1\nArchitecture: all\n' >deb/DEBIAN/control
        dpkg-deb --build deb a.deb; {CREATE} --serial 1 --output b a.deb"
    ));
    let record = &lines(&lab, "binauth bundle show --json --records b")[1];
    let digest = |path| lab.sh(&format!("sha256sum {path} | cut -c-64"));
    assert_eq!(record["sha256"], digest("deb/lib/modules/1/a.ko.xz"));
    assert_eq!(record["expanded"], digest("program"));
}

#[test]
fn a_list_of_staged_files_gets_the_paths_of_the_hosts() {
    let lab = Lab::new();
    lab.sh("install -D program stage/opt/run; ln -s run stage/opt/link; ln -s stage alias");
    let create = |list: &str, options: &str| {
        format!(
            "({list}) >sums; {CREATE} --serial 1 --output b --format sha256sum --list sums {options}"
        )
    };
    let here = lab.sh("pwd -P") + "/program";
    for (list, options, expected) in [
        ("sha256sum $PWD/stage/opt/run", "--root stage", "/opt/run"),
        (
            "sha256sum ./stage/opt/../opt/link",
            "--root stage",
            "/opt/run",
        ),
        ("sha256sum $PWD/alias/opt/run", "--root alias", "/opt/run"),
        ("sha256sum /bin/./echo", "--root stage", "/bin/echo"),
        ("sha256sum ./program", "", &here),
    ] {
        lab.sh(&create(list, options));
        let records = lines(&lab, "binauth bundle show --json --records b");
        assert_eq!(records[1]["path"], expected, "{list}");
    }
    let from_within = create("cd stage; sha256sum ./opt/run", "--root stage");
    lab.fails(&from_within, 1, "not below --root");
}

#[test]
fn a_record_with_an_unknown_key_makes_a_bundle_unusable() {
    let lab = Lab::new();
    lab.sh(&format!("{CREATE} --serial 1 --output b --user 7 program"));
    let edited = |key: &str| {
        format!(
            "sed '/^-----BEGIN/,$d; s/users/{key}/' b >content
            openssl cms -sign -binary -in content -signer vendor.pem -inkey vendor.key -outform PEM |
                cat content - | binauth bundle show -"
        )
    };
    lab.sh(&edited("groups"));
    lab.fails(&edited("user"), 1, "unknown field `user`");
}

#[test]
fn ctr_exports_by_itself_where_it_can_and_an_images_names_add_up() {
    let lab = Lab::new();
    lab.sh(r#"tar -cf layer.tar program
        printf '{"rootfs":{"diff_ids":["sha256:%s"]}}' $(sha256sum <layer.tar | cut -c-64) >config
        echo '[{"Config":"config","RepoTags":["app:1"],"Layers":["layer.tar"]}]' >manifest.json
        tar -cf one.tar config layer.tar manifest.json; sed -i s/app:1/app:2/ manifest.json
        echo '#!/bin/sh
            [ "$3" != --help ] || exec cat help
            echo "$@" >arguments; tar -c config layer.tar manifest.json' >ctr; chmod +x ctr"#);
    for (help, option) in [("--platform", ""), ("--local", "--local ")] {
        let arguments = lab.sh(&format!(
            "echo '  {help}  text' >help; export PATH=$PWD:$PATH
            {CREATE} --serial 1 --output b --image one.tar --image containerd:app:2 >&2; cat arguments"
        ));
        assert_eq!(
            arguments,
            format!("--namespace default images export {option}- app:2")
        );
        let attributes = &lab.json("grep image-file b")["image-file"]["attributes"];
        assert_eq!(
            [&attributes["name"], &attributes["other_names"]],
            ["app:1", r#"["app:2"]"#]
        );
    }
}

#[test]
fn a_profile_for_a_unit_that_cannot_have_processes_writes_no_bundle() {
    let lab = Lab::new();
    let create = |binding: &str| {
        format!(
            "echo 'profile.a.{binding}' >a.toml; {CREATE} --serial 1 --output b --profiles a.toml"
        )
    };
    for binding in [
        r#"units = ["a.timer"]"#,
        r#"units = ["a "]"#,
        r#"except = ["/a.slice "]"#,
    ] {
        lab.fails(&create(binding), 1, "in [profile.a] binds nothing");
    }
    lab.sh(&format!("test ! -e b; {}", create(r#"units = ["a"]"#)));
}

#[test]
fn a_name_that_is_not_utf_8_comes_whole_from_the_child_that_reads_a_package() {
    let lab = Lab::new();
    lab.sh(&format!(
        r#"install -D script "deb/bin/$(printf 'caf\351')"; mkdir -m 755 deb/DEBIAN
        printf 'Package: hello\nVersion: 1\nArchitecture: all\n' >deb/DEBIAN/control
        dpkg-deb --build deb hello.deb
        {CREATE} --serial 1 --output 1 hello.deb"#
    ));
    let record = lab.json("grep '^{\"record' 1");
    assert_eq!(record["record"]["path_hex"], hex::encode(b"/bin/caf\xe9"));
}

#[test]
fn a_bundle_has_the_trees_ids_and_the_code_inside_archives() {
    let lab = Lab::new();
    lab.sh(&format!(
        r"mkdir -p stage/opt/a.dist-info app; cp program app/native.so; echo pass >app/__main__.py
        python3 -m zipapp app --python python3 --output stage/opt/app
        cd stage/opt; echo pass >a.py; echo a.py,, >a.dist-info/RECORD
        printf 'Name: A\nVersion: 1\n' >a.dist-info/METADATA; cd ../..
        {CREATE} --serial 1 --output b --root stage stage/opt"
    ));
    let records = lines(&lab, "binauth bundle show --json --records b");
    let at = |path| records.iter().find(|it| it["path"] == path).unwrap();
    assert_eq!(at("/opt/a.py")["id"], "pkg:pypi/a@1");
    let member = at("/opt/app/native.so");
    assert_eq!(member["sha256"], lab.sh("sha256sum program | cut -c-64"));
    assert_eq!(member["any_location"], true);
    assert_eq!(member["id"], at("/opt/app")["id"]);
    assert_eq!(member["attributes"]["archive"], at("/opt/app")["sha256"]);

    let damaged = format!(
        "tail -n+2 stage/opt/app | head -c 999 >a.jar; {CREATE} --serial 2 --output c a.jar"
    );
    lab.fails(&damaged, 1, "a.jar/*: invalid Zip archive");
    lab.sh(&format!("{damaged} --allow-skipped"));
}
