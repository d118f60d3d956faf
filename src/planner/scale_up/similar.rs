//! Which groups are alike enough to share new nodes evenly.

use super::tier::{ExpansionOption, OptionIndex};
use crate::{
    api::names,
    model::{Node, Resource, Resources, Symbol},
    planner::index::IndexVec,
};

/// Labels that differ between groups without making their nodes different.
const GROUP_LABELS: [&str; 19] = [
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
    "topology.k8s.aws/zone-id",
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.disk.csi.azure.com/zone",
    "topology.diskplugin.csi.alibabacloud.com/zone",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "alpha.eksctl.io/instance-id",
    "k8s.amazonaws.com/eniConfig",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "alibabacloud.com/nodepool-id",
    names::SIMULATED_GROUP,
];

/// Labels that the kubelet or the cloud adds. A group without nodes lacks them, and must still count as similar.
const AUTOMATIC_PREFIXES: [&str; 2] = ["beta.kubernetes.io/", "node.kubernetes.io/instance-type"];

/// Gives each option the list of the others that are similar to it.
pub(crate) fn link_similar(options: &mut IndexVec<OptionIndex, ExpansionOption<'_>>) {
    let mut by_price: Vec<_> = options.enumerate().map(|(index, it)| (index, it.levelled_price)).collect();
    by_price.sort_by(|(_, a), (_, b)| a.total_cmp(b));
    for (rank, &(a, price)) in by_price.iter().enumerate() {
        for &(b, _) in by_price[rank + 1..].iter().take_while(|(_, other)| is_near(price, *other)) {
            if are_similar(&options[a], &options[b]) {
                options[a].similar.push(b);
                options[b].similar.push(a);
            }
        }
    }
    options.iter_mut().for_each(|option| option.similar.sort_unstable());
}

/// Whether two groups' nodes are interchangeable: within 5% in size, with the same labels and taints. The caller
/// compares their prices.
fn are_similar(a: &ExpansionOption<'_>, b: &ExpansionOption<'_>) -> bool {
    let (x, y) = (a.node, b.node);
    let ignored = &a.group.policy.spec.scale_up.balance_ignore_labels;
    let covers = |x: &Node, y: &Node| {
        let agrees = |(key, value): (&Symbol, &Symbol)| match y.labels.get(key) {
            Some(other) if other == value => true,
            None if AUTOMATIC_PREFIXES.iter().any(|prefix| key.starts_with(prefix)) => true,
            _ => GROUP_LABELS.contains(&key.as_str()) || ignored.iter().any(|label| label == key.as_str()),
        };
        x.labels.iter().all(agrees) && x.taints.iter().all(|taint| y.taints.contains(taint))
    };
    covers(x.node(), y.node()) && covers(y.node(), x.node()) && are_near(x.available(), y.available())
}

fn is_near(a: f64, b: f64) -> bool {
    (a - b).abs() <= 0.05 * a.max(b)
}

/// Disk size is often unknown until a node exists, so it is left out.
fn are_near(a: &Resources, b: &Resources) -> bool {
    let mut resources = a.iter().chain(b.iter()).map(|(resource, _)| resource);
    resources.all(|it| it == Resource::Storage || is_near(a.get(&it) as f64, b.get(&it) as f64))
}
