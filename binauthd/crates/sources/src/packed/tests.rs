use std::{
    fs,
    io::{Cursor, Write},
    sync::LazyLock,
};

use binauth_policy::{Origin, testing::record};
use flate2::{Compression, write::ZlibEncoder};
use proptest::prelude::*;
use test_support::seeded;
use zip::{ZipWriter, write::SimpleFileOptions};

use super::*;

/// The start of one is enough.
static ELF: LazyLock<Vec<u8>> = LazyLock::new(|| fs::read("/bin/sh").unwrap()[..2000].into());

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn jar(artifacts: &[&str], others: &[(&str, &[u8])]) -> Vec<u8> {
    let poms = Vec::from_iter(artifacts.iter().map(|name| {
        let text = format!("#Made\r\ngroupId=org.a\r\nartifactId = {name}\r\nversion=1\r\n");
        (format!("META-INF/maven/org.a/{name}/pom.properties"), text)
    }));
    let poms = poms.iter().map(|(path, text)| (&**path, text.as_bytes()));
    zip(&Vec::from_iter(poms.chain(others.iter().copied())))
}

fn one_file_program() -> Vec<u8> {
    let mut stored = ZlibEncoder::new(Vec::new(), Compression::fast());
    stored.write_all(&ELF).unwrap();
    let stored = stored.finish().unwrap();
    let numbers = |numbers: [usize; 4]| numbers.map(|it| (it as u32).to_be_bytes()).concat();
    let entry = numbers([32, 0, stored.len(), ELF.len()]);
    let trailer = numbers([stored.len() + 32 + 88, stored.len(), 32, 313]);
    let name = b"\x01blibpython.so\0\0";
    [
        &ELF[..],
        &stored,
        &entry,
        name,
        pyinstaller::MAGIC,
        &trailer,
        &[0; 300],
    ]
    .concat()
}

fn members(archive: &[u8]) -> Vec<String> {
    let (listing, archive) = (Listing::of(archive).unwrap(), record("/a", ""));
    let records = listing.records(&archive);
    records.map(|member| member.path.to_string()).collect()
}

fn ids(archive: &[u8], name: &str) -> String {
    let identity = Listing::of(archive).unwrap().identity(name.as_ref());
    let origin = identity.applied_to(&Origin::new("none", "file"), false);
    Vec::from_iter(origin.ids())
        .join(" ")
        .replace("pkg:maven/org.a/", "")
}

#[test]
fn native_code_is_found_by_content_at_any_depth() {
    let inner = zip(&[("linux/native.bin", &ELF), ("fake.so", b"text")]);
    let outer = zip(&[
        ("lib/inner.JAR", &inner),
        ("../../out.so", &ELF),
        ("damaged.zip", &inner[..50]),
    ]);
    let expected = [
        "/a/lib/inner.JAR/linux/native.bin",
        "/a/lib/inner.JAR",
        "/a/out.so",
    ];
    assert_eq!(members(&outer), expected);
    let zipapp = [b"#!/usr/bin/python3\n", &outer[..]].concat();
    assert_eq!(members(&zipapp), expected);
    let member = &Listing::of(&outer).unwrap().code[0];
    assert_eq!((member.sha256, member.size), (Digest::of(&ELF), 2000));
    assert_eq!(members(&one_file_program()), ["/a/libpython.so"]);
    let marks = [&ELF[..], ZIP_END, pyinstaller::MAGIC, &[1; 100]].concat();
    assert_eq!(members(&marks), [""; 0]);
}

#[test]
fn an_archive_is_the_package_that_it_is_named_after_and_holds_the_others() {
    let nested = jar(&["nested"], &[]);
    let shaded = jar(&["app", "app-core"], &[("lib/n.jar", &nested)]);
    assert_eq!(ids(&shaded, "app-core-1.jar"), "app-core@1 app@1 nested@1");
    assert_eq!(ids(&shaded, "all.jar"), "none app@1 app-core@1 nested@1");
    assert_eq!(ids(&nested, "renamed.jar"), "nested@1");
    assert_eq!(ids(&zip(&[("n.jar", &nested)]), "a.war"), "none nested@1");
    let wheel = zip(&[
        ("a/_vendor/b-2.dist-info/METADATA", b"Name: b\nVersion: 2"),
        ("a-1.dist-info/METADATA", b"Name: A\nVersion: 1"),
    ]);
    assert_eq!(ids(&wheel, "x.whl"), "pkg:pypi/a@1 pkg:pypi/b@2");
}

#[test]
fn damage_and_excess_are_named() {
    let fault = |archive: &[u8]| child::describe(Listing::of(archive).unwrap_err());
    let nest = |depth| (0..depth).fold(zip(&[("a.so", &ELF)]), |it, _| zip(&[("n", &it)]));
    assert_eq!(members(&nest(4)), ["/a/n/n/n/n/a.so"]);
    assert!(fault(&nest(5)).ends_with("nested more than 4 deep"));
    let mut archive = nest(0);
    assert!(fault(&archive[..100]).contains("invalid Zip archive"));
    archive[60] ^= 1;
    assert!(fault(&archive).starts_with("a.so: "));
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn no_damage_gives_a_path_outside_the_archive(
        is_zip: bool,
        changes in prop::collection::vec((0..600usize, any::<u8>()), 1..4),
    ) {
        let mut archive = if is_zip { jar(&["a"], &[("d/a.so", &ELF)]) } else { one_file_program() };
        for (back, byte) in changes {
            *archive.iter_mut().nth_back(back).unwrap() = byte;
        }
        for member in Listing::of(&archive).unwrap_or_default().records(&record("/a", "")) {
            prop_assert!(member.path.as_bytes().starts_with(b"/a/"));
        }
    }
}
