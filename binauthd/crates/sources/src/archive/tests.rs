//! Packages from the real tools, and archives that no tool would write.

use binauth_host::os_release::distribution;
use binauth_policy::Digest;
use proptest::prelude::*;
use test_support::{made_by, seeded};

use super::*;

fn tar_member(name: &str, kind: tar::EntryType, size: u64, content: &[u8]) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_mode(0o755);
    header.set_size(size);
    header.set_cksum();
    let mut member = [header.as_bytes(), content].concat();
    member.resize(member.len().next_multiple_of(512), 0);
    member
}

fn file(name: &str, content: &str) -> Vec<u8> {
    tar_member(
        name,
        tar::EntryType::Regular,
        content.len() as u64,
        content.as_bytes(),
    )
}

fn deb(data: &[u8]) -> Vec<u8> {
    let control = file(
        "./control",
        "package: Tool\r\nVersion: 0:1\nArchitecture: all\n",
    );
    let mut deb = deb::MAGIC.to_vec();
    for (name, content) in [
        ("debian-binary", &b"2.0\n"[..]),
        ("control.tar", &control),
        ("data.tar", data),
    ] {
        deb.extend(format!("{name:<48}{:<10}`\n", content.len()).bytes());
        deb.extend(content);
    }
    deb
}

fn read(package: &[u8]) -> anyhow::Result<Archive> {
    Archive::read(package, Payload::default(), &mut |_| ())
}

fn complaint(package: &[u8]) -> String {
    read(package).unwrap_err().to_string()
}

/// A program under two names, one of them long, a library without the x bit, a link and data.
const TREE: &str = "umask 022; mkdir -p root/opt; cd root/opt
    cp /bin/true program; ln program $(printf %0150d 0); install -m644 /bin/true 'a library'
    ln -s program link; echo text >notes; cd ../..";

/// Checks the package `path` of [`TREE`], and that it cannot be read without its end.
fn check_tree(path: &Path) -> Archive {
    let archive = Archive::open(path).unwrap();
    let content = Digest::read(File::open("/bin/true").unwrap()).unwrap();
    let code = [&"0".repeat(150), "a library", "program"]
        .map(|name| (Path::new("/opt").join(name), content));
    assert_eq!(archive.payload.code, code.into(), "{path:?}");
    assert_eq!(
        archive.payload.symlinks,
        [("/opt/link".into(), "program".into())]
    );
    let whole = std::fs::read(path).unwrap();
    for length in [100, whole.len() / 2, whole.len() - 6] {
        assert!(read(&whole[..length]).is_err(), "{path:?} cut to {length}");
    }
    archive
}

#[test]
fn reads_debs_in_every_compression() {
    let directory = made_by(&format!(
        "{TREE}; mkdir root/DEBIAN; install /bin/false root/DEBIAN/postinst; touch root/DEBIAN/templates
        printf '%s\\n' 'Package: tool' 'Source: tools (2)' 'Version: 1:2+b1' 'Architecture: amd64' \
            'Multi-Arch: same' 'Description: x' ' Version: 9' >root/DEBIAN/control
        for method in none gzip xz zstd; do dpkg-deb -Z$method --build root $method.deb; done
        ar x none.deb; bzip2 --keep data.tar; xz --format=lzma data.tar
        for method in bz2 lzma; do ar rc $method.deb debian-binary control.tar data.tar.$method; done"
    ));
    for method in ["none", "gzip", "xz", "zstd", "bz2", "lzma"] {
        let Archive {
            package, scripts, ..
        } = check_tree(&directory.path().join(format!("{method}.deb")));
        assert_eq!(
            [package.version, package.source_name, package.source_version],
            ["1:2+b1", "tools", "2"]
        );
        assert_eq!(
            scripts.code.keys().collect::<Vec<_>>(),
            [
                "/var/lib/dpkg/info/tool:amd64.config",
                "/var/lib/dpkg/info/tool:amd64.postinst"
            ]
        );
    }
}

#[test]
fn reads_rpms_in_every_compression() {
    let methods = ["ufdio", "gzdio", "bzdio", "xzdio", "lzdio", "zstdio"];
    let directory = made_by(&format!(
        "{TREE}
        printf '%s\\n' 'Name: my-tools' 'Epoch: 1' 'Version: 2' 'Release: 3' 'Summary: x' 'License: MIT' \
            %description '%package -n tool' 'Summary: x' '%description -n tool' '%files -n tool' /opt >spec
        for method in {}; do
            cp -a root copy
            rpmbuild -bb --buildroot $PWD/copy -D \"_topdir $PWD\" -D \"_dbpath $PWD/db\" \
                -D '_build_id_links none' -D \"_binary_payload w1.$method\" spec
            mv RPMS/*/tool-*.rpm $method.rpm; rm -rf copy
        done",
        methods.join(" ")
    ));
    for method in methods {
        let Archive { package, .. } = check_tree(&directory.path().join(format!("{method}.rpm")));
        assert_eq!(
            [
                package.name,
                package.version,
                package.source_name,
                package.source_version
            ],
            ["tool", "1:2-3", "my-tools", "2-3"]
        );
    }
}

/// Gives an uncompressed package the payload that rpm 6 writes.
const STRIP_PAYLOAD: &str = r#"python3 - <<'END'
import subprocess
paths = subprocess.check_output(["rpm", "-qpl", "v4.rpm"]).split(b"\n")
package = open("v4.rpm", "rb").read()
start = package.index(b"070701")
out, rest = package[:start], package[start:]
padded = lambda length: (length + 3) // 4 * 4
while rest[110:120] != b"TRAILER!!!":
    size, name_size = int(rest[54:62], 16), int(rest[94:102], 16)
    name, rest = rest[111:109 + name_size], rest[padded(110 + name_size):]
    out += b"07070X%08x\0\0" % paths.index(name) + rest[:padded(size)]
    rest = rest[padded(size):]
open("v6.rpm", "wb").write(out + rest)
END"#;

#[test]
fn reads_the_payload_that_only_numbers_its_files() {
    let directory = made_by(&format!(
        "{TREE}; ln root/opt/program root/opt/ghost
        printf '%s\\n' 'Name: tool' 'Version: 2' 'Release: 3' 'Summary: x' 'License: MIT' \
            %description %files /opt '%ghost /opt/ghost' >spec
        rpmbuild -bb --buildroot $PWD/root -D \"_topdir $PWD\" -D \"_dbpath $PWD/db\" \
            -D '_build_id_links none' -D '_binary_payload w.ufdio' spec
        mv RPMS/*/tool-*.rpm v4.rpm
        {STRIP_PAYLOAD}
        for format in v4 v6; do rpm2archive - <$format.rpm >$format.tgz; done
        cmp v4.tgz v6.tgz; grep -q 07070X v6.rpm"
    ));
    check_tree(&directory.path().join("v6.rpm"));
    let mut package = std::fs::read(directory.path().join("v6.rpm")).unwrap();
    let payload = memchr::memmem::find(&package, b"07070X").unwrap();
    for index in (0..payload).step_by(5) {
        package[index] ^= 0xff;
        let _ = read(&package);
        package[index] ^= 0xff;
    }
    package[payload + 6] = b'f';
    assert_eq!(complaint(&package), "its payload is damaged");
}

#[test]
fn a_name_must_stay_below_the_root() {
    let archive = read(&deb(&file("./bin//a..b", "true"))[..]).unwrap();
    assert_eq!(
        (&*archive.package.name, &*archive.package.version),
        ("tool", "1")
    );
    assert_eq!(
        archive.payload.code.keys().collect::<Vec<_>>(),
        [Path::new("/bin/a..b")]
    );
    assert_eq!(
        complaint(&deb(&file("./bin/../../x", "true"))),
        "the member \"./bin/../../x\" leaves the root"
    );
}

#[test]
fn claimed_sizes_are_refused_before_they_are_read() {
    let huge = tar_member("./big", tar::EntryType::Regular, 1 << 40, b"");
    assert_eq!(complaint(&deb(&huge)), stream::TOO_LARGE);
    let long_name = tar_member(
        "././@LongLink",
        tar::EntryType::GNULongName,
        1 << 30,
        &[b'a'; 1 << 17],
    );
    assert_eq!(complaint(&deb(&long_name)), "a tar header exceeds 64 KiB");
    let rpm = [rpm::MAGIC, &[0; 92], &[0x8e, 0xad, 0xe8, 1], &[0xff; 12]].concat();
    assert_eq!(complaint(&rpm), "its header exceeds 256 MiB");
}

#[test]
fn every_truncation_is_noticed() {
    let whole = deb(&file("./bin/a", "true"));
    for length in deb::MAGIC.len()..whole.len() {
        assert_eq!(complaint(&whole[..length]), "it is truncated", "{length}");
    }
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn a_name_is_made_normal_or_refused(name in r"((a|\.|\.\.|)/){0,4}a") {
        let archive = read(&deb(&file(&name, "true"))[..]);
        prop_assert_eq!(archive.is_err(), name.split('/').any(|part| part == ".."));
        if let Ok(archive) = archive {
            let paths = archive.payload.code.keys();
            prop_assert!(paths.map(|path| RawPath::from(&**path).is_normal()).eq([true]));
        }
    }

    #[test]
    fn damage_never_panics(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let mut package = deb(&file("./bin/a", "true"));
        for (place, byte) in damage {
            *place.get_mut(&mut package) = byte;
        }
        if let Ok(archive) = read(&package[..]) {
            prop_assert!(archive.payload.code.len() <= 1);
        }
    }
}

/// Fields of a control file that name a package's sources, as they may be written.
fn source_fields() -> impl Strategy<Value = String> {
    let source = r"(|[Ss]ource: (tool|tool-signed|a-signed-amd64)(| \([12]:?1\+1\))\n)";
    let built_using = r"(|(Built-Using|built-using): a ?\(= ?1:2-3\)(,(| |\n )b \(= 4~5\))?\n)";
    (source, built_using).prop_map(|(source, built_using)| source + &built_using)
}

#[test]
fn a_deb_has_the_origin_that_dpkg_gives_it_once_installed() {
    let signed = std::cell::Cell::new(0);
    proptest!(seeded(20), |(fields in source_fields(), version in "(0:|1:|)1(-1|)")| {
        let directory = made_by(&format!(
            "mkdir -m 755 -p root/DEBIAN db/updates; touch db/status
            printf 'Package: tool\nVersion: {version}\nArchitecture: all\n{fields}' >root/DEBIAN/control
            dpkg-deb -Znone --build root tool.deb
            PATH=$PATH:/usr/sbin:/sbin dpkg --force-not-root --log=log --admindir=db \
                --instdir=. --unpack tool.deb"
        ));
        let read = Archive::open(&directory.path().join("tool.deb")).unwrap().package.origin(distribution());
        let database = crate::dpkg::Database::open(&directory.path().join("db"), None);
        prop_assert_eq!(&read, &database.unwrap().packages()[0].0.origin(distribution()));
        if let Some(sources) = read.attributes.get("built_using") {
            prop_assert!(["a=1:2-3", "a=1:2-3,b=4~5"].contains(&&**sources));
            signed.set(signed.get() + 1);
        }
    });
    assert!(signed.get() > 0);
}
