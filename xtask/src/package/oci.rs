//! The image of the DaemonSet: the two static programs, and nothing else.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::VERSION;
use crate::{arch::Arch, cache, cargo, process::Run, setup, target};

const MEDIA_TYPE: &str = "application/vnd.oci.image";

/// Writes an OCI archive that `docker load` takes too. The same programs give the same bytes.
pub fn oci() -> Result<PathBuf> {
    setup::build_tools()?;
    let programs = cargo::build_static("binauthd", Arch::HOST)?;
    let work = target().join("package/oci");
    let _lock = cache::lock(&work)?;
    let work = cache::empty_directory(work)?;
    let (root, layout) = (work.join("root"), work.join("layout"));
    fs::create_dir_all(root.join("usr/bin"))?;
    fs::create_dir_all(layout.join("blobs/sha256"))?;
    for name in ["binauth", "binauthd"] {
        fs::copy(programs.join(name), root.join("usr/bin").join(name))?;
    }
    let scratch = work.join("blob");
    let add = |kind: &str| -> Result<Value> {
        let sums = Command::new("sha256sum")
            .arg("--zero")
            .arg(&scratch)
            .read()?;
        let digest = sums.get(..64).context("sha256sum gave no digest")?;
        let size = scratch.metadata()?.len();
        fs::rename(&scratch, layout.join("blobs/sha256").join(digest))?;
        Ok(
            json!({"mediaType": format!("{MEDIA_TYPE}.{kind}"), "digest": format!("sha256:{digest}"), "size": size}),
        )
    };
    let add_json = |kind, value: Value| {
        fs::write(&scratch, value.to_string())?;
        add(kind)
    };

    pack(&root, &scratch, &["usr"])?;
    let layer = add("layer.v1.tar")?;
    let config = add_json(
        "config.v1+json",
        json!({
            "architecture": "amd64",
            "os": "linux",
            "config": {"Entrypoint": ["/usr/bin/binauth"], "Env": ["PATH=/usr/sbin:/usr/bin:/sbin:/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        }),
    )?;
    let mut manifest = add_json(
        "manifest.v1+json",
        json!({
            "schemaVersion": 2,
            "mediaType": format!("{MEDIA_TYPE}.manifest.v1+json"),
            "config": config,
            "layers": [layer],
        }),
    )?;
    let name = format!("localhost/binauth:{VERSION}");
    manifest["annotations"] =
        json!({"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name});
    let path = |blob: &Value| {
        format!(
            "blobs/{}",
            blob["digest"]
                .as_str()
                .unwrap_or_default()
                .replace(':', "/")
        )
    };
    let files = [
        ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
        (
            "index.json",
            json!({"schemaVersion": 2, "manifests": [manifest]}),
        ),
        (
            "manifest.json",
            json!([{"Config": path(&config), "RepoTags": [name], "Layers": [path(&layer)]}]),
        ),
    ];
    for (name, content) in &files {
        fs::write(layout.join(name), content.to_string())?;
    }
    let archive = target().join(format!("dist/binauth-{VERSION}.oci.tar"));
    fs::create_dir_all(target().join("dist"))?;
    pack(
        &layout,
        &archive,
        &[&files.map(|(name, _)| name)[..], &["blobs"]].concat(),
    )?;
    Ok(archive)
}

fn pack(directory: &Path, archive: &Path, members: &[&str]) -> Result<()> {
    Command::new("tar")
        .args([
            "--create",
            "--sort=name",
            "--mtime=@0",
            "--mode=u=rwX,go=rX,a-s",
        ])
        .args(["--owner=0", "--group=0", "--numeric-owner", "--file"])
        .arg(archive)
        .args(members)
        .current_dir(directory)
        .run()
}
