mod naming;

use std::{fs, io::Write, path::Path};

use binauth_policy::Privileges;
use proptest::prelude::*;
use serde_json::{Value, json};
use tar::{EntryType, Header};
use test_support::{made_by, seeded};

use super::{layer::Budget, *};

/// A tar of members written as `DIRECTORY/`, `SYMLINK -> TARGET`, `LINK == ORIGINAL`, or the name
/// of a script whose content is that name.
fn tar(members: &[&str]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for member in members {
        let mut header = Header::new_gnu();
        header.set_mode(0o755);
        header.set_size(0);
        let link = |arrow, kind| Some((member.split_once(arrow)?, kind));
        let link = link(" -> ", EntryType::Symlink).or(link(" == ", EntryType::Link));
        if let Some(((name, target), kind)) = link {
            header.set_entry_type(kind);
            builder.append_link(&mut header, name, target).unwrap();
        } else if member.ends_with('/') {
            header.set_entry_type(EntryType::Directory);
            builder.append_data(&mut header, member, &[][..]).unwrap();
        } else {
            header.set_size(member.len() as u64);
            builder
                .append_data(&mut header, member, member.as_bytes())
                .unwrap();
        }
    }
    builder.into_inner().unwrap()
}

struct Layout(tempfile::TempDir);

impl Layout {
    fn new() -> Self {
        Self(made_by("mkdir -p blobs/sha256"))
    }

    fn blob(&self, kind: &str, bytes: &[u8]) -> Value {
        let digest = Digest::of(bytes);
        fs::write(self.path(digest), bytes).unwrap();
        let kind = format!("application/vnd.oci.image.{kind}");
        json!({"mediaType": kind, "digest": format!("sha256:{digest}"), "size": bytes.len()})
    }

    fn path(&self, blob: Digest) -> std::path::PathBuf {
        self.0.path().join(format!("blobs/sha256/{blob}"))
    }

    fn json(&self, kind: &str, value: Value) -> Value {
        self.blob(kind, value.to_string().as_bytes())
    }

    fn manifest(&self, stored: &[Vec<u8>], tars: &[Vec<u8>]) -> Value {
        let ids: Vec<_> = tars
            .iter()
            .map(|tar| format!("sha256:{}", Digest::of(tar)))
            .collect();
        let config = self.json("config.v1+json", json!({"rootfs": {"diff_ids": ids}}));
        let layers: Vec<_> = stored
            .iter()
            .map(|tar| self.blob("layer.v1.tar", tar))
            .collect();
        self.json(
            "manifest.v1+json",
            json!({"config": config, "layers": layers}),
        )
    }

    fn read(&self, manifests: &[Value]) -> anyhow::Result<Vec<Image>> {
        let index = json!({"manifests": manifests}).to_string();
        fs::write(self.0.path().join("index.json"), index).unwrap();
        read_path(self.0.path())
    }
}

fn read_path(path: &Path) -> anyhow::Result<Vec<Image>> {
    let progress = ProgressBar::hidden();
    let blobs = if path.is_dir() {
        Blobs::in_directory(path, &progress)
    } else {
        Blobs::from_archive(File::open(path)?, &progress)
    };
    assemble_all(blobs?, &Source::Path(path.into()).default_name())
}

fn of_tars(tars: &[Vec<u8>]) -> anyhow::Result<Image> {
    let layout = Layout::new();
    Ok(layout.read(&[layout.manifest(tars, tars)])?.remove(0))
}

fn of_layers(layers: &[&[&str]]) -> anyhow::Result<Image> {
    of_tars(
        &layers
            .iter()
            .map(|members| tar(members))
            .collect::<Vec<_>>(),
    )
}

fn paths(image: &Image) -> Vec<String> {
    image
        .records
        .iter()
        .map(|record| record.path.to_string())
        .collect()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: anyhow::Result<T>, cause: &str) {
    let message = format!("{:#}", result.unwrap_err());
    assert!(message.contains(cause), "{message}");
}

#[test]
fn whiteouts_hide_only_what_is_beneath() {
    let lower = ["[", "a/old", "a.b", "b/c/gone", "b/kept", "c", "d/e", "f"];
    let upper = [
        "a/new",
        "a/.wh..wh..opq",
        "b/.wh.c",
        "c",
        ".wh.c",
        "d",
        "f/g",
    ];
    let image = of_layers(&[&lower, &[], &upper]).unwrap();
    let expected = ["/[", "/a/new", "/a.b", "/b/kept", "/c", "/d", "/f/g"];
    assert_eq!(paths(&image), expected);
}

#[test]
fn links_resolve_as_on_an_overlay() {
    let lower = [
        "usr/bin/a",
        "bin -> usr/bin",
        "bin/b",
        "up -> ../../usr",
        "up/c",
        "d == bin/b",
    ];
    let upper = ["e == bin/a", "usr/bin/.wh.a", "bin/f", "usr/c -> bin/b"];
    let image = of_layers(&[&lower, &upper]).unwrap();
    assert_eq!(paths(&image), ["/bin/f", "/d", "/e", "/usr/bin/b"]);
    assert_eq!(image.records[1].sha256, Digest::of(b"bin/b"));
    assert_eq!(image.records[2].sha256, Digest::of(b"usr/bin/a"));
    assert_fails(of_layers(&[&["a == b"]]), "the hard link /a has no target");
    assert_fails(of_layers(&[&["a -> a", "a/b"]]), "links loop");
    assert_fails(of_layers(&[&["a", "a/b"]]), "/a is not a directory");
    assert_fails(of_layers(&[&[&"a/".repeat(3000)]]), "too long");
}

#[test]
fn keeps_privileges_and_leaves_data_out() {
    let mut builder = tar::Builder::new(Vec::new());
    // The mask is a newline byte.
    let capability = [[1, 0, 0, 2], [0x0a, 0, 0, 0], [0; 4], [0; 4], [0; 4]].concat();
    let extensions = [
        ("SCHILY.xattr.security.capability", &capability[..]),
        ("uid", b"3000000"),
    ];
    builder.append_pax_extensions(extensions).unwrap();
    for (name, mode) in [("ping", 0o4755), ("notes", 0o644), ("module.py", 0o644)] {
        let mut header = Header::new_ustar();
        header.set_mode(mode);
        header.set_size(1);
        builder.append_data(&mut header, name, &b"x"[..]).unwrap();
    }
    let image = of_tars(&[builder.into_inner().unwrap()]).unwrap();
    assert_eq!(paths(&image), ["/module.py", "/ping"]);
    assert_eq!(image.records[0].privileges, Some(Privileges::default()));
    let expected = Privileges::of_file(0o4755, 3_000_000, 0, 0x0a);
    assert_eq!(image.records[1].privileges, Some(expected));
}

#[test]
fn damage_is_named() {
    let (layout, tars) = (Layout::new(), [tar(&["a"])]);
    let manifest = [layout.manifest(&tars, &tars)];
    assert_eq!(paths(&layout.read(&manifest).unwrap()[0]), ["/a"]);
    let blob = layout.path(Digest::of(&tars[0]));
    fs::write(&blob, tar(&["b"])).unwrap();
    assert_fails(layout.read(&manifest), "does not match its digest");
    fs::write(&blob, &tars[0][..600]).unwrap();
    assert_fails(layout.read(&manifest), "has 600 bytes");
    fs::remove_file(&blob).unwrap();
    assert_fails(layout.read(&manifest), "is missing");
    let other = layout.manifest(&[tar(&["b"])], &tars);
    assert_fails(layout.read(&[other]), "digest in the image's configuration");
    assert_fails(layout.read(&[layout.manifest(&[], &tars)]), "has 0 layers");
    assert_fails(layout.read(&[]), "holds no container image");
    assert_fails(of_tars(&[tar(&["ab"])[..513].to_vec()]), "truncated");
    assert_fails(read_path(Layout::new().0.path()), "no index.json");
}

#[test]
fn takes_this_platform_from_an_index() {
    let layout = Layout::new();
    let on = |os, architecture, file| {
        let tars = [tar(&[file])];
        let mut manifest = layout.manifest(&tars, &tars);
        manifest["platform"] = json!({"os": os, "architecture": architecture});
        manifest
    };
    let mut absent = on("linux", manifest::architecture(), "absent");
    absent["platform"]["variant"] = "v9".into();
    absent["digest"] = format!("sha256:{}", Digest::of(b"")).into();
    let foreign = [on("linux", "mips", "mips"), on("windows", "amd64", "exe")];
    let here = on("linux", manifest::architecture(), "here");
    let attestation = on("unknown", "unknown", "attestation");
    let entries = json!({"manifests": [foreign[0], attestation, here, absent]});
    let mut index = layout.json("index.v1+json", entries);
    index["annotations"] = json!({"io.containerd.image.name": "example.org:5000/acme/App:1.0"});
    let [image] = &layout.read(&[index]).unwrap()[..] else {
        panic!("not one image");
    };
    assert_eq!(paths(image), ["/here"]);
    let origin = &image.records[0].origin;
    let qualifiers = "repository_url=example.org:5000%2Facme%2FApp&tag=1.0";
    let id = format!("pkg:oci/app@sha256:{}?{qualifiers}", image.digest);
    assert_eq!(origin.id, id);
    assert_eq!(origin.attributes["image"], image.digest.to_string());
    assert_eq!(origin.attributes["name"], image.names[0]);
    assert_fails(layout.read(&foreign), "has no image for linux/");
}

#[test]
fn agrees_with_umoci_on_what_skopeo_writes() {
    xtask::setup::apt_install(&["skopeo", "umoci"]).unwrap();
    let made = made_by(
        "umoci init --layout app; umoci new --image app:1
        change() {
            umoci unpack --rootless --image app:1 work; (cd work/rootfs; eval \"$1\")
            umoci repack --image app:1 work; rm -rf work
        }
        change 'mkdir -p usr/bin opt/x; ln -s usr/bin bin; cp /bin/true /bin/false bin/
            cp /bin/true opt/x/; ln bin/true bin/linked; echo data >opt/data'
        change 'rm -r opt/x bin/false; echo : >opt/$(printf %0120d 0).sh'
        mkdir new; echo : >new/inserted.sh; umoci insert --rootless --image app:1 new /srv
        umoci unpack --rootless --image app:1 work
        copy() { skopeo --insecure-policy --tmpdir . copy --quiet oci:app:1 \"$@\"; }
        copy oci-archive:oci.tar:1; copy docker-archive:docker.tar:acme/app:1
        copy --dest-compress-format zstd oci:zstd:1
        gzip --keep docker.tar; mkdir docker; tar -xf docker.tar -C docker
        head -c 20000 docker.tar >cut.tar",
    );
    let long = format!("/opt/{:0120}.sh", 0);
    let expected = [
        &long,
        "/srv/inserted.sh",
        "/usr/bin/linked",
        "/usr/bin/true",
    ];
    for name in [
        "app",
        "oci.tar",
        "zstd",
        "docker.tar",
        "docker.tar.gz",
        "docker",
    ] {
        let image = read_path(&made.path().join(name)).unwrap().remove(0);
        assert_eq!(paths(&image), expected, "{name}");
        for record in &image.records {
            let file = fs::read(made.path().join(format!("work/rootfs{}", record.path))).unwrap();
            assert_eq!(record.sha256, Digest::of(&file));
            assert_eq!(record.size, Some(file.len() as u64));
        }
        let expected = match name.trim_end_matches(".gz").trim_end_matches(".tar") {
            "docker" => "docker.io/acme/app:1".into(),
            stem => format!("{stem}:1"),
        };
        assert_eq!(image.names, [expected]);
    }
    assert_fails(read_path(&made.path().join("cut.tar")), "truncated");
}

#[test]
fn follows_the_link_to_a_repeated_layer_of_an_old_archive() {
    let layer = tar(&["a"]);
    let id = format!("sha256:{}", Digest::of(&layer));
    let config = json!({"rootfs": {"diff_ids": [id, id]}}).to_string();
    let name = format!("{}.json", Digest::of(config.as_bytes()));
    let manifest = json!([{"Config": name, "RepoTags": null, "Layers": ["1/l.tar", "2/l.tar"]}]);
    let made = made_by(&format!(
        "mkdir 1 2; ln -s ../1/l.tar 2/l.tar; printf %s '{config}' >{name}
        printf '\\357\\273\\277%s\\r\\n' '{manifest}' >manifest.json"
    ));
    fs::write(made.path().join("1/l.tar"), layer).unwrap();
    let mut archive = tar::Builder::new(Vec::new());
    archive.follow_symlinks(false);
    archive.append_dir_all(".", made.path()).unwrap();
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&archive.into_inner().unwrap()).unwrap();
    assert_eq!(paths(&read_path(file.path()).unwrap()[0]), ["/a"]);
}

#[test]
fn an_export_counts_only_if_its_program_succeeds() {
    let export = |script| {
        source::export("sh", &["-c", script], |output| {
            Blobs::from_archive(output, &ProgressBar::hidden()).map(drop)
        })
    };
    export("head -c 1024 /dev/zero").unwrap();
    assert_fails(export("echo no such image >&2; exit 1"), "no such image");
    assert_fails(export("echo x; echo disk error >&2; exit 1"), "disk error");
    assert_fails(export("yes"), "not a tar archive");
}

#[test]
fn parses_sources() {
    let parse = |text: &str| Source::parse(text.as_ref());
    let containerd = |namespace: &str| Source::Containerd {
        namespace: namespace.into(),
        name: "r:5/a:1".into(),
    };
    assert_eq!(parse("-").unwrap(), Source::Input);
    assert_eq!(
        parse("docker-daemon:a:1").unwrap(),
        Source::Docker("a:1".into())
    );
    assert_eq!(
        parse("docker://a:1").unwrap().to_string(),
        "docker://docker.io/library/a:1"
    );
    assert_fails(parse("docker://host.org/Upper"), "lower case");
    assert_eq!(parse("./a:1").unwrap(), Source::Path("./a:1".into()));
    assert_eq!(parse("podman:a:1").unwrap(), Source::Podman("a:1".into()));
    assert_eq!(parse("containerd:r:5/a:1").unwrap(), containerd("default"));
    assert_eq!(
        parse("containerd/k8s.io:r:5/a:1").unwrap(),
        containerd("k8s.io")
    );
    assert_fails(parse("podman:--output=x"), "starts with a letter");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_damaged_layer_is_refused_or_identified_by_all_its_bytes(at: prop::sample::Index, flip in 1..=255u8) {
        let mut bytes = tar(&[&"n".repeat(120), "b -> c", "b/.wh.d"]);
        *at.get_mut(&mut bytes) ^= flip;
        if let Ok(layer) = layer::Layer::read(&bytes[..], &Budget::default()) {
            prop_assert_eq!(layer.diff_id, Digest::of(&bytes));
        }
    }
}
