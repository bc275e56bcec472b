//! The inventory as a CycloneDX 1.6 bill of materials: one component per software ID.

use std::{collections::BTreeMap, iter, sync::Arc};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Purl,
    distribution::Distribution,
    package::{SOURCE_PACKAGE, SOURCE_VERSION, built_using},
};
use crate::{Digest, Origin, RawPath, Record, text::Sequence};

#[derive(Default)]
pub struct Inventory(BTreeMap<String, Software>);

#[derive(Default)]
struct Software {
    /// None for software that is only built into others. Its files are those others.
    origin: Option<Arc<Origin>>,
    files: Vec<(RawPath, Digest)>,
}

/// An object, and its list of components, which may be too long for a [`Value`].
#[derive(Serialize)]
struct Parent<T> {
    #[serde(flatten)]
    own: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    components: Option<T>,
}

impl FromIterator<Record> for Inventory {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut by_id = BTreeMap::<_, Software>::new();
        for Record {
            path,
            sha256,
            origin,
            ..
        } in records
        {
            for id in origin.ids() {
                let software = by_id.entry(id.to_owned()).or_default();
                software.files.push((path.clone(), sha256));
                if id == origin.id {
                    software.origin.get_or_insert_with(|| origin.clone());
                }
            }
        }
        for software in by_id.values_mut() {
            software.files.sort_unstable();
            software.files.dedup();
        }
        Self(by_id)
    }
}

impl Inventory {
    pub fn bill_of_materials(&self, host_name: &str, host: &Distribution) -> impl Serialize {
        // Scanners choose their advisories by this component.
        let system = move || Parent {
            own: json!({"type": "operating-system", "bom-ref": "os", "name": host.id, "version": host.release}),
            components: None,
        };
        let software = move || {
            self.0.iter().map(move |(id, software)| Parent {
                own: component(id, software.origin.as_deref(), host),
                components: Some(Sequence(|| software.files.iter().map(file))),
            })
        };
        let own = json!({
            "bomFormat": "CycloneDX",
            "specVersion": "1.6",
            "version": 1,
            "metadata": {
                "tools": {"components": [{"type": "application", "name": "binauth", "version": env!("CARGO_PKG_VERSION")}]},
                "component": {"type": "device", "name": host_name},
            },
        });
        let components = Some(Sequence(move || iter::once(system()).chain(software())));
        Parent { own, components }
    }
}

fn file((path, sha256): &(RawPath, Digest)) -> Value {
    let name = if path.is_empty() {
        sha256.to_string()
    } else {
        path.to_string()
    };
    json!({"type": "file", "name": name, "hashes": [{"alg": "SHA-256", "content": sha256}]})
}

fn component(id: &str, own: Option<&Origin>, host: &Distribution) -> Value {
    let built_in = Origin::new(id, "");
    let origin = own.unwrap_or(&built_in);
    let properties = origin
        .facts()
        .map(|(name, value)| json!({"name": format!("binauth:{name}"), "value": value}));
    let mut component = json!({
        "type": if own.is_some() { "application" } else { "library" },
        "name": origin.id,
        "properties": properties.into_iter().collect::<Vec<_>>(),
    });
    let Ok(mut id) = origin.id.parse::<Purl>() else {
        return component;
    };
    // Scanners look for the release and the source package in these qualifiers.
    if let (Some(name), Some(version)) = (
        origin.attributes.get(SOURCE_PACKAGE),
        origin.attributes.get(SOURCE_VERSION),
    ) {
        let (name, version) = built_using(origin).next().unwrap_or((name, version));
        let upstream = match &*id.kind {
            "rpm" => format!(
                "{name}-{}.src.rpm",
                version.rsplit(':').next().unwrap_or(version)
            ),
            _ => format!("{name}@{version}"),
        };
        let distro = format!("{}-{}", host.id, host.release);
        id = id
            .with("upstream", &upstream)
            .with("distro", distro.trim_end_matches('-'));
    }
    let purl = id.to_string();
    for (key, value) in [
        ("bom-ref", &origin.id),
        ("purl", &purl),
        ("group", &id.vendor),
        ("name", &id.name),
        ("version", &id.version),
    ] {
        if !value.is_empty() {
            component[key] = json!(value);
        }
    }
    component
}

#[cfg(test)]
mod tests {
    use test_support::made_by;

    use super::*;
    use crate::{
        software::{Manager, package::Package},
        testing::record,
    };

    /// CycloneDX's own library, which carries the published schema.
    const VALIDATE: &str = concat!(
        "export PYTHONPATH='", env!("CARGO_MANIFEST_DIR"), "/../../../target/cyclonedx-validator'
        [ -d \"$PYTHONPATH\" ] || python3 -m pip install --quiet --target \"$PYTHONPATH\" 'cyclonedx-python-lib[json-validation]==11.14.0'
        python3 -c 'if True:
            from cyclonedx.schema import SchemaVersion
            from cyclonedx.validation.json import JsonStrictValidator
            validator = JsonStrictValidator(SchemaVersion.V1_6)
            bom = open(\"bom.json\").read()
            assert validator.validate_str(bom.replace(\"SHA-256\", \"SHA-0\"))
            assert not validator.validate_str(bom), validator.validate_str(bom)'"
    );

    #[test]
    fn the_inventory_fits_the_published_schema() {
        let package = Package {
            manager: Manager::Dpkg,
            name: "libfoo1".into(),
            version: "1:2+b1".into(),
            architecture: "amd64".into(),
            source_name: "foo".into(),
            source_version: "1:2".into(),
            built_using: String::new(),
        };
        let debian = Distribution::parse("ID=debian\nVERSION_ID=13");
        let of = |origin: Origin, path| Record {
            origin: origin.into(),
            ..record(path, "x")
        };
        let mut tool = Origin::new("pkg:golang/a.io/tool@v1.0.0", "file");
        tool.set_components(["pkg:golang/stdlib@1.20.0".into()]);
        let records = [
            of(package.origin(&debian), "/lib/a"),
            of(package.origin(&debian), "/lib/b\n"),
            of(Origin::new("no package URL", "json"), ""),
            record("/opt/tool", "y"),
            of(tool, "/opt/go"),
        ];
        let inventory = Inventory::from_iter(records.clone());
        let inventory = json!(inventory.bill_of_materials("host", &debian));
        let library = &inventory["components"][2];
        assert_eq!(
            (&library["name"], &library["version"]),
            (&json!("libfoo1"), &json!("1:2+b1"))
        );
        assert_eq!(
            library["components"][0]["hashes"][0]["content"],
            json!(records[0].sha256)
        );
        let mut components = inventory["components"].as_array().unwrap().iter();
        let built_in = components.find(|it| it["purl"] == "pkg:golang/stdlib@1.20.0");
        assert_eq!(built_in.unwrap()["components"][0]["name"], "/opt/go");
        made_by(&format!(
            "cat >bom.json <<'END'\n{inventory}\nEND\n{VALIDATE}"
        ));
    }
}
