//! What signing does to files, and how both commands take bad input.

use serde_json::json;

use super::Lab;

#[test]
fn attributes_travel_under_the_signature() {
    let lab = Lab::new();
    lab.sh(
        "sign program --id pkg:generic/acme/agent@1.2 --role monitor,updater \
        --set-uid root --set-gid 4 --capability NET_RAW --capability cap_chown",
    );
    let report = lab.valid("program --trust root.pem");
    assert_eq!(report["id"], "pkg:generic/acme/agent@1.2");
    assert_eq!(report["roles"], json!(["monitor", "updater"]));
    assert_eq!(
        (&report["set_uid"], &report["set_gid"]),
        (&json!("root"), &json!("4"))
    );
    assert_eq!(report["capabilities"], json!(["cap_chown", "cap_net_raw"]));

    lab.sh("LC_ALL=C sed -i s/agent@1.2/agent@9.2/ program");
    lab.faulty("program --trust root.pem", "altered");
    lab.fails("sign program --capability cap_fly", 2, "not a capability");
    lab.fails("sign program --id agent", 2, "package URL");
    lab.fails("sign program --role 'a b'", 2, "not a name");
}

#[test]
fn a_module_takes_attributes_only_beside_it() {
    let lab = Lab::new();
    lab.fails(
        "sign module.ko --id pkg:generic/acme/driver@1",
        2,
        "--detached",
    );
    lab.sh(
        "cp module.ko original; sign module.ko --id pkg:generic/acme/driver@1 --detached
        cmp module.ko original",
    );
    assert_eq!(
        lab.valid("module.ko --trust root.pem")["id"],
        "pkg:generic/acme/driver@1"
    );
}

#[test]
fn signing_again_changes_nothing_unless_something_differs() {
    let lab = Lab::new();
    for file in ["program", "script", "module.ko"] {
        let changed =
            |options| lab.json(&format!("sign {file} --json {options}"))["changed"].clone();
        assert_eq!(changed("--dry-run"), true);
        lab.faulty(&format!("{file} --trust root.pem"), "unsigned");
        assert_eq!(changed(""), true);
        assert_eq!(changed(""), false);
        assert_eq!(changed("--cert root.pem"), true);
    }
}

#[test]
fn signing_keeps_the_mode_and_symbolic_links() {
    let lab = Lab::new();
    lab.sh("chmod 4750 program; ln -s program link; sign link --set-uid root; test -L link");
    assert_eq!(lab.sh("stat --format=%a program"), "4750");
    lab.valid("link --trust root.pem");
}

#[test]
fn files_larger_than_the_buffers_are_covered_to_the_end() {
    let lab = Lab::new();
    lab.sh(
        "openssl ecparam -genkey -name P-384 -out wide.key; signer wide root
        truncate --size 3000000 program; cp program wide; sign program
        binauth sign wide --key wide.key --cert wide.pem",
    );
    for file in ["program", "wide"] {
        lab.valid(&format!("{file} --trust root.pem"));
        lab.sh(&format!("flip {file} 2999999"));
        lab.faulty(&format!("{file} --trust root.pem"), "altered");
    }
}

#[test]
fn pem_is_read_as_people_save_it() {
    let lab = Lab::new();
    lab.sh(r"windows() { printf '\357\273\277'; sed 's/$/\r/'; }
        { cat root.pem vendor.key; echo '# ours'; openssl x509 -text -in vendor.pem; } | windows >all
        windows <root.pem >saved.pem
        binauth sign program --key all --cert all");
    assert_eq!(
        lab.valid("program --trust saved.pem")["signer"],
        "CN=vendor"
    );
}

#[test]
fn an_unusable_key_is_explained_and_changes_nothing() {
    let lab = Lab::new();
    let sign_with = |name| format!("binauth sign program --key {name}.key --cert vendor.pem");
    lab.sh(
        "openssl pkey -in vendor.key -aes128 -passout pass:secret -out locked.key
        openssl ec -in vendor.key -aes128 -passout pass:secret -out legacy.key; : >empty.key",
    );
    lab.fails(&sign_with("root"), 3, "not the key of the certificate");
    lab.fails(&sign_with("locked"), 3, "encrypted");
    lab.fails(&sign_with("legacy"), 3, "encrypted");
    lab.fails(&sign_with("empty"), 3, "PEM");
    lab.fails(&sign_with("absent"), 3, "absent.key");
    lab.sh("openssl genrsa -out small.key 1024; signer small root");
    lab.fails(
        "binauth sign program --key small.key --cert small.pem",
        3,
        "2048",
    );
    lab.sh("cmp program /bin/echo
        openssl pkey -in locked.key -passin pass:secret |
            binauth sign program --key /dev/stdin --cert vendor.pem");
    lab.valid("program --trust root.pem");
}

#[test]
fn one_bad_file_among_many_is_named_and_skipped() {
    let lab = Lab::new();
    lab.sh("mkfifo pipe");
    lab.fails("sign absent pipe program", 1, "pipe: not a regular file");
    lab.fails(
        "binauth signature verify absent --trust root.pem",
        3,
        "absent",
    );
    lab.fails(
        "binauth signature verify absent program --trust root.pem",
        1,
        "program: valid",
    );
    lab.fails(
        "binauth signature verify program --trust vendor.key",
        3,
        "holds no certificate",
    );
}

#[test]
fn a_detached_signature_may_lie_elsewhere() {
    let lab = Lab::new();
    lab.sh("sign script; mv script.p7s elsewhere; head -c 100 elsewhere >script.p7s");
    lab.faulty("script --trust root.pem", "malformed");
    lab.valid("script --trust root.pem --signature elsewhere");
    lab.faulty("program --trust root.pem --signature elsewhere", "altered");
}
