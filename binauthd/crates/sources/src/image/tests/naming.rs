//! An image's names.

use super::*;

#[test]
fn an_image_keeps_every_name_that_it_is_given() {
    let (layout, tars) = (Layout::new(), [tar(&["a"])]);
    let named = |name: String| {
        let mut manifest = layout.manifest(&tars, &tars);
        manifest["annotations"] = json!({"io.containerd.image.name": name});
        manifest
    };
    let index = ["docker.io/library/app:1", "example.org/app:2"].map(|name| named(name.into()));
    let digest = layout.read(&index).unwrap()[0].digest;
    let saved =
        json!([{"Config": format!("blobs/sha256/{digest}"), "RepoTags": ["app:1", "app:3"]}]);
    fs::write(layout.0.path().join("manifest.json"), saved.to_string()).unwrap();
    let mut image = layout.read(&index).unwrap().remove(0);
    image
        .inherit_names(vec!["old".into(), "app:3".into()])
        .unwrap();
    assert_eq!(
        names_of(&image.records[0].origin),
        [
            "old",
            "app:3",
            "docker.io/library/app:1",
            "example.org/app:2"
        ]
    );
    let many: Vec<_> = (0..99).map(|tag| named(format!("app:{tag:040}"))).collect();
    assert_fails(layout.read(&many), "enrol it under fewer");
}
