//! Installing, upgrading and removing Tidegate itself. Its pods are only scheduled: no container runs here.

use crate::prelude::{chart::CHART, *};

const CRD: &str = "autoscalingpolicies.tidegate.dev";

#[tokio::test]
async fn the_chart_upgrades_its_crds_and_leaves_them_behind_and_kustomize_gives_the_same() {
    let cluster = Cluster::start().await;
    // This operator runs as the administrator, because the chart is about to replace the harness's roles.
    let _operator = Process::operator(&cluster.kubeconfig(), false);
    cluster.grow(template("general"), 2).await;
    let config = concat!(env!("CARGO_MANIFEST_DIR"), "/config");
    cluster
        .kubectl(&["apply", "--server-side", "-f", &format!("{config}/namespace.yaml")])
        .expect("a namespace for restricted pods");
    let helm = async |command: &str, more: &[&str]| {
        let shared = [
            command,
            "tidegate",
            CHART,
            "--namespace=tidegate",
            "--force-conflicts",
            "--wait",
            "--timeout=2m",
        ];
        cluster.helm(&[&shared, more].concat()).await.expect("helm succeeds");
    };
    helm("install", &["--take-ownership"]).await;
    let pods = cluster.try_list_at(&cluster.path_in("tidegate", "Pod")).await.expect("its pods");
    assert!(pods.len() == 2 && pods[0]["spec"]["nodeName"] != pods[1]["spec"]["nodeName"]);
    let hook = &pods[0]["spec"]["containers"][0]["lifecycle"]["preStop"];
    assert!(
        hook["sleep"].is_object(),
        "a replica would close its webhook while its Service still sends it calls"
    );
    let may = |action: &str| {
        let question = format!("auth can-i {action} --as=system:serviceaccount:tidegate:tidegate");
        cluster.kubectl(&Vec::from_iter(question.split(' '))).is_ok()
    };
    assert!(
        may("delete nodes")
            && !["create nodes", "delete pods", "get secrets -n tidegate", "get configmaps"]
                .into_iter()
                .any(may)
    );
    assert_eq!(
        cluster.kubectl(&["diff", "--server-side", "--force-conflicts", "-k", config]),
        Ok(String::new())
    );

    let headroom = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/headroom";
    let older = json!([{"op": "remove", "path": headroom}]).to_string();
    cluster.kubectl(&["patch", "crd", CRD, "--type=json", "-p", &older]).expect("an older CRD");
    helm("upgrade", &[]).await;
    assert!(cluster.get("CustomResourceDefinition", CRD).await.pointer(headroom).is_some());

    cluster.helm(&["uninstall", "tidegate", "--namespace=tidegate"]).await.expect("helm succeeds");
    assert_eq!(cluster.names(POLICY).await, ["default"]);
    assert!(cluster.get("CustomResourceDefinition", CRD).await["metadata"]["deletionTimestamp"].is_null());
}
