//! The manifests in the manual, against the real API server.

use std::fs;

use walkdir::WalkDir;

use crate::prelude::*;

/// Each YAML block of a page that holds whole objects. The others show a few fields.
fn manifests(page: &str) -> impl Iterator<Item = &str> {
    let blocks = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let piped =
        page.split("kubectl apply -f - <<EOF\n").skip(1).filter_map(|rest| rest.split("EOF\n").next());
    blocks.chain(piped).filter(|block| block.lines().any(|line| line.starts_with("apiVersion:")))
}

#[tokio::test]
async fn the_api_server_accepts_every_manifest_in_the_manual() {
    let cluster = Cluster::start().await;
    cluster.install(autoscaler_crd("CapacityBuffer", "v1beta1", "BUFFER_CRD")).await;
    cluster.kubectl(&["create", "namespace", "shop"]).expect("a namespace");
    let (root, file) = (env!("CARGO_MANIFEST_DIR"), cluster.dir().join("manifest.yaml"));
    let pages = ["docs", "README.md"].iter().flat_map(|it| WalkDir::new(format!("{root}/{it}"))).flatten();
    let mut applied = 0;
    for page in pages.filter(|it| it.path().extension().is_some_and(|it| it == "md")) {
        for manifest in manifests(&fs::read_to_string(page.path()).expect("a page")) {
            fs::write(&file, manifest).expect("it is written");
            let result = cluster.kubectl(&[
                "apply",
                "--dry-run=server",
                "--validate=strict",
                "-f",
                &file.to_string_lossy(),
            ]);
            assert!(result.is_ok(), "{}: {result:?}", page.path().display());
            applied += 1;
        }
    }
    assert!(applied > 20, "only {applied} manifests were found");
}
