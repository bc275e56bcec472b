//! The image of the DaemonSet: for each architecture, the two static programs and nothing else.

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

/// Writes an OCI archive. The same programs give the same bytes.
pub fn oci() -> Result<PathBuf> {
    setup::build_tools()?;
    let work = target().join("package/oci");
    let _lock = cache::lock(&work)?;
    let layout = Layout(cache::empty_directory(work)?);
    fs::create_dir_all(layout.0.join("blobs/sha256"))?;

    let manifests = Arch::ALL.into_iter().map(|arch| layout.add_image(arch));
    let mut image = layout.add_json("index.v1+json", index(manifests.collect::<Result<_>>()?))?;
    let name = format!("localhost/binauth:{VERSION}");
    image["annotations"] =
        json!({"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name});
    fs::write(layout.0.join("index.json"), index(vec![image]).to_string())?;
    fs::write(
        layout.0.join("oci-layout"),
        r#"{"imageLayoutVersion":"1.0.0"}"#,
    )?;

    let archive = target().join(format!("dist/binauth-{VERSION}.oci.tar"));
    fs::create_dir_all(target().join("dist"))?;
    pack(&layout.0, &archive, &["oci-layout", "index.json", "blobs"])?;
    Ok(archive)
}

fn index(manifests: Vec<Value>) -> Value {
    json!({
        "schemaVersion": 2,
        "mediaType": format!("{MEDIA_TYPE}.index.v1+json"),
        "manifests": manifests,
    })
}

/// The directory that becomes the archive. Each method adds a blob and returns its descriptor.
struct Layout(PathBuf);

impl Layout {
    fn add_image(&self, arch: Arch) -> Result<Value> {
        let programs = cargo::build_static("binauthd", arch)?;
        let root = cache::empty_directory(self.0.join("root"))?;
        fs::create_dir_all(root.join("usr/bin"))?;
        for name in ["binauth", "binauthd"] {
            fs::copy(programs.join(name), root.join("usr/bin").join(name))?;
        }
        let layer = self.add("layer.v1.tar", |blob| pack(&root, blob, &["usr"]))?;
        let config = self.add_json(
            "config.v1+json",
            json!({
                "architecture": arch.to_string(),
                "os": "linux",
                "config": {"Entrypoint": ["/usr/bin/binauth"], "Env": ["PATH=/usr/sbin:/usr/bin:/sbin:/bin"]},
                "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
            }),
        )?;
        let mut manifest = self.add_json(
            "manifest.v1+json",
            json!({
                "schemaVersion": 2,
                "mediaType": format!("{MEDIA_TYPE}.manifest.v1+json"),
                "config": config,
                "layers": [layer],
            }),
        )?;
        manifest["platform"] = json!({"architecture": arch.to_string(), "os": "linux"});
        Ok(manifest)
    }

    fn add_json(&self, kind: &str, value: Value) -> Result<Value> {
        self.add(kind, |blob| Ok(fs::write(blob, value.to_string())?))
    }

    fn add(&self, kind: &str, write: impl FnOnce(&Path) -> Result<()>) -> Result<Value> {
        let blob = self.0.join("blob");
        write(&blob)?;
        let sums = Command::new("sha256sum").arg("--zero").arg(&blob).read()?;
        let digest = sums.get(..64).context("sha256sum gave no digest")?;
        let size = blob.metadata()?.len();
        fs::rename(&blob, self.0.join("blobs/sha256").join(digest))?;
        Ok(json!({
            "mediaType": format!("{MEDIA_TYPE}.{kind}"),
            "digest": format!("sha256:{digest}"),
            "size": size,
        }))
    }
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
