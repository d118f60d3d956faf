//! Swapping nodes for cheaper ones.

use std::cell::Cell;

use crate::{harness::long_search, prelude::*};

#[tokio::test]
async fn three_small_pods_on_a_large_node_end_on_one_small_node_within_their_budget() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    let large = json!({"hourlyPrice": 1.5, "expectedNode": {"allocatable": {"cpu": 32}}});
    cluster.grow(template("large").with_spec(large), 1).await;
    cluster.apply(deployment(3, slow_to_start(pod("web", "1"), "2s"))).await;
    cluster.await_pods("web", 3).await;
    cluster.apply(disruption_budget("web", 1)).await;
    cluster
        .apply(
            template("small")
                .with_spec(json!({"hourlyPrice": 0.2}))
                .with_spec(simulated(json!({"bootTime": "8s"}))),
        )
        .await;
    let swapping = eager_policy().with_spec(json!({"scaleDown": {"replaceWithCheaper": true}}));

    cluster.apply(swapping.clone().with_spec(json!({"mode": "DryRun"}))).await;
    let shown =
        async || Some(cluster.status(POLICY, "default").await).filter(|it| it["wouldRemove"].is_array());
    let status = found("DryRun shows the swap", shown).await;
    assert_eq!(status["wouldRemove"], json!([{"node": "large-1", "reason": "Replaced"}]));
    assert_eq!(
        [&status["wouldAdd"]["small"], &status["hourlyCost"], &status["hourlySavings"]],
        [1.0, 1.5, 1.3]
    );

    cluster.apply(swapping).await;
    let originals = cluster.names("Pod").await;
    let swap = eventually("the large node goes", async || {
        let (pods, small) = (cluster.names("Pod").await, cluster.get("Node", "small-1").await);
        assert!(pods == originals || !small.is_null(), "a pod was evicted before the new node was there");
        cluster.get("Node", "large-1").await.is_null()
    });
    assert!(cluster.fewest_ready_during("web", swap).await >= 2, "the budget was exceeded");
    cluster.await_pods("web", 3).await;
    assert_eq!(
        (cluster.names("Node").await, cluster.cloud("small").await.launches),
        (vec!["small-1".into()], 1)
    );
    let top = json!([{"reason": "NotUnderutilized", "nodes": 1, "hourlyCost": 0.2, "example": "small-1"}]);
    eventually("the status says what is left", async || {
        let status = cluster.status(POLICY, "default").await;
        status["hourlyCost"] == 0.2 && status["topReasonsToStay"] == top
    })
    .await;
}

#[tokio::test]
async fn a_pod_gets_its_node_while_one_long_search_for_savings_runs() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    long_search::prepare(&cluster, 12).await;
    long_search::begin(&cluster).await;
    let passes = Cell::new(f64::NAN);
    eventually("a search has begun, so that a change ends no pass", async || {
        let before = passes.replace(long_search::passes(&operator).await);
        let tick = json!({"metadata": {"labels": {"tick": passes.get().to_string()}}});
        cluster.patch("Namespace", "default", tick).await;
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        before == passes.get()
    })
    .await;

    cluster.apply(long_search::urgent_pod("urgent")).await;
    eventually("its group grows", async || cluster.cloud(long_search::URGENT).await.size == 1).await;
    assert_eq!(long_search::passes(&operator).await, passes.get(), "the order waited for the search");
}
