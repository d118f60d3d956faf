//! The output of `tidegate plan`, as JSON or as tables.

use std::{collections::BTreeMap, fmt};

use serde::{Serialize, Serializer};

use super::settled::SettledReport;
use crate::{
    api::{HeadroomStatus, RemovalReason},
    cli::{
        printable,
        table::{counted, first_few, signed_money, table},
    },
    planner::{BufferReply, Preview, Unplaced, round_price},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    add_nodes: Vec<AddedNode>,
    remove_nodes: Vec<RemovedNode>,
    #[serde(serialize_with = "serialize_unplaced")]
    unplaced: Vec<Unplaced>,
    hourly_cost_change: f64,
    /// The cost before the change.
    hourly_cost: f64,
    settled: SettledReport,
    keep_nodes: Vec<KeptNode>,
    /// Why each node that is out of date or has expired is so, by name.
    outdated_nodes: BTreeMap<String, String>,
    headroom: Vec<Headroom>,
    provisioning_requests: Vec<Request>,
    capacity_buffers: Vec<Buffer>,
    /// The waiting pods that have room on a node that exists or is on order.
    pods_with_room: usize,
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AddedNode {
    template: String,
    group: String,
    pods: Vec<String>,
    hourly_price: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RemovedNode {
    node: String,
    reason: RemovalReason,
    group: String,
    hourly_price: f64,
}

#[derive(Serialize)]
struct UnplacedPod {
    pod: String,
    reasons: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remark: Option<String>,
}

#[derive(Serialize)]
struct KeptNode {
    node: String,
    reason: &'static str,
    message: String,
    /// The node's other reasons.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    also: Vec<Reason>,
}

#[derive(Serialize)]
struct Reason {
    reason: &'static str,
    message: String,
}

#[derive(Serialize)]
struct Headroom {
    policy: String,
    #[serde(flatten)]
    status: HeadroomStatus,
}

#[derive(Serialize)]
struct Request {
    request: String,
    condition: &'static str,
    holds: bool,
    reason: &'static str,
    message: String,
}

#[derive(Serialize)]
struct Buffer {
    buffer: String,
    replicas: u32,
    reason: &'static str,
    message: String,
}

impl From<BufferReply> for Buffer {
    fn from(reply: BufferReply) -> Self {
        let (reason, message) = reply.summary();
        Self {
            buffer: reply.buffer.to_string(),
            replicas: reply.status.replicas.unwrap_or(0),
            reason,
            message,
        }
    }
}

impl Report {
    pub(super) fn new(preview: Preview, settled: SettledReport, mut notes: Vec<String>) -> Self {
        let keep_nodes = kept_nodes(&preview);
        let add_nodes: Vec<_> = (preview.additions.into_iter())
            .map(|(group, pods)| AddedNode {
                template: group.template,
                group: group.name,
                pods: pods.iter().map(ToString::to_string).collect(),
                hourly_price: group.hourly_price,
            })
            .collect();
        let relaunched: f64 = preview
            .removals
            .iter()
            .filter(|(_, it)| it.removal_record.keeps_size())
            .map(|(group, _)| group.hourly_price)
            .sum();
        let mut remove_nodes: Vec<_> = (preview.removals.into_iter())
            .map(|(group, it)| RemovedNode {
                node: it.node.name.to_string(),
                reason: it.removal_record.reason,
                group: group.name,
                hourly_price: group.hourly_price,
            })
            .collect();
        remove_nodes.sort_by(|a, b| a.node.cmp(&b.node));
        let prices =
            add_nodes.iter().map(|it| it.hourly_price).chain(remove_nodes.iter().map(|it| -it.hourly_price));
        notes.extend(preview.problems);
        notes.extend(
            (!settled.is_still).then(|| "the cluster was still changing when the forecast ended".into()),
        );
        Self {
            hourly_cost_change: round_price(prices.sum::<f64>() + relaunched),
            hourly_cost: preview.hourly_cost,
            headroom: preview
                .headroom
                .into_iter()
                .map(|(policy, status)| Headroom { policy, status })
                .collect(),
            capacity_buffers: preview.buffers.into_iter().map(Buffer::from).collect(),
            provisioning_requests: (preview.requests.into_iter())
                .map(|(request, it)| Request {
                    request,
                    condition: it.kind,
                    holds: it.holds,
                    reason: it.reason,
                    message: it.message,
                })
                .collect(),
            settled,
            add_nodes,
            remove_nodes,
            keep_nodes,
            outdated_nodes: preview
                .outdated
                .into_iter()
                .map(|(node, cause)| (node.to_string(), cause))
                .collect(),
            pods_with_room: preview.destinations.len(),
            notes,
            unplaced: preview.unplaced,
        }
    }

    pub(crate) fn notes(&self) -> &[String] {
        &self.notes
    }

    fn additions(&self) -> Vec<[String; 5]> {
        let row = |nodes: &[AddedNode]| {
            let pods: Vec<_> = nodes.iter().flat_map(|node| &node.pods).collect();
            // Placeholders share a name.
            let mut names = pods.clone();
            names.dedup();
            let purpose = if pods.is_empty() { "to reach its min size".into() } else { first_few(&names) };
            let cost = signed_money(nodes.iter().map(|node| node.hourly_price).sum());
            [nodes[0].group.clone(), nodes.len().to_string(), cost, pods.len().to_string(), purpose]
        };
        self.add_nodes.chunk_by(|a, b| a.group == b.group).map(row).collect()
    }

    fn stays(&self) -> Vec<[String; 3]> {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        self.keep_nodes.iter().for_each(|kept| by_reason.entry(kept.reason).or_default().push(kept));
        let row = |(reason, nodes): (&str, Vec<&KeptNode>)| {
            [reason.into(), nodes.len().to_string(), format!("{}: {}", nodes[0].node, nodes[0].message)]
        };
        by_reason.into_iter().map(row).collect()
    }
}

fn kept_nodes(preview: &Preview) -> Vec<KeptNode> {
    let mut keep_nodes: Vec<_> = (preview.stays.iter())
        .filter_map(|(node, reasons)| {
            let mut reasons =
                reasons.iter().map(|stay| Reason { reason: stay.reason(), message: stay.to_string() });
            let Reason { reason, message } = reasons.next()?;
            Some(KeptNode { node: node.name.to_string(), reason, message, also: reasons.collect() })
        })
        .collect();
    keep_nodes.sort_by(|a, b| a.node.cmp(&b.node));
    keep_nodes
}

/// One entry for each pod.
pub(super) fn serialize_unplaced<S: Serializer>(all: &[Unplaced], serializer: S) -> Result<S::Ok, S::Error> {
    let unplaced = all.iter().flat_map(|Unplaced { pods, reasons, remark }| {
        pods.iter().map(|pod| UnplacedPod {
            pod: pod.to_string(),
            reasons: reasons.clone(),
            remark: remark.clone(),
        })
    });
    serializer.collect_seq(unplaced)
}

fn pod_count(all: &[Unplaced]) -> usize {
    all.iter().map(|it| it.pods.len()).sum()
}

/// `title` starts a sentence that ends with the number of pods.
fn write_unplaced(f: &mut fmt::Formatter<'_>, title: &str, all: &[Unplaced]) -> fmt::Result {
    writeln!(f, "{title} {}", counted(pod_count(all), "pod"))?;
    for unplaced in all {
        let pods: Vec<_> = unplaced.pods.iter().map(ToString::to_string).collect();
        writeln!(f, "  {}", printable(&first_few(&pods)))?;
        for reason in reasons(unplaced, |groups| first_few(groups)) {
            writeln!(f, "    {}", printable(&reason))?;
        }
    }
    writeln!(f)
}

/// One line for each reason, with the groups that have it.
pub(super) fn reasons(unplaced: &Unplaced, name: fn(&[&str]) -> String) -> Vec<String> {
    let by_group =
        unplaced.by_reason().into_iter().map(|(reason, groups)| format!("{}: {reason}", name(&groups)));
    let lines: Vec<_> = unplaced.remark.clone().into_iter().chain(by_group).collect();
    if lines.is_empty() { vec!["there is no group to add a node to".into()] } else { lines }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = |verb: &str, count: usize| format!("{verb} {}", counted(count, "node"));
        table(
            f,
            &nodes("Add", self.add_nodes.len()),
            ["GROUP", "NODES", "HOURLY", "PODS", "FOR"],
            self.additions(),
        )?;
        let removal = |it: &RemovedNode| {
            [it.node.clone(), it.group.clone(), signed_money(-it.hourly_price), it.reason.to_string()]
        };
        let removals = self.remove_nodes.iter().map(removal).collect();
        table(f, &nodes("Remove", self.remove_nodes.len()), ["NODE", "GROUP", "HOURLY", "REASON"], removals)?;
        table(f, &nodes("Keep", self.keep_nodes.len()), ["REASON", "NODES", "FOR EXAMPLE"], self.stays())?;
        let headroom = |Headroom { policy, status }: &Headroom| {
            let [wanted, available, coming] =
                [status.wanted, status.available, status.coming].map(|it| it.to_string());
            [
                policy.clone(),
                status.name.clone(),
                wanted,
                available,
                coming,
                status.message.clone().unwrap_or_default(),
            ]
        };
        let header = ["POLICY", "NAME", "WANTED", "AVAILABLE", "COMING", "WHY NOT"];
        table(f, "Headroom", header, self.headroom.iter().map(headroom).collect())?;
        let request = |it: &Request| [it.request.clone(), it.reason.into(), it.message.clone()];
        let requests = self.provisioning_requests.iter().map(request).collect();
        table(f, "ProvisioningRequests", ["NAME", "REASON", "MESSAGE"], requests)?;
        let buffer = |it: &Buffer| [it.buffer.clone(), it.reason.into(), it.message.clone()];
        let buffers = self.capacity_buffers.iter().map(buffer).collect();
        table(f, "CapacityBuffers", ["NAME", "REASON", "MESSAGE"], buffers)?;
        if !self.unplaced.is_empty() {
            write_unplaced(f, "No room for", &self.unplaced)?;
        }
        match &self.settled.unplaced_groups[..] {
            settled if pod_count(settled) == pod_count(&self.unplaced) => {}
            [] => writeln!(f, "Once settled, every pod has room.\n")?,
            settled => write_unplaced(f, "Once settled, no room for", settled)?,
        }
        let goes_further =
            round_price(self.hourly_cost + self.hourly_cost_change) != self.settled.hourly_cost;
        if goes_further {
            self.settled.write_groups(f)?;
        }
        self.settled.write_savings(f)?;
        if self.pods_with_room > 0 {
            writeln!(
                f,
                "Nodes that exist or are on order have room for {}.",
                counted(self.pods_with_room, "waiting pod")
            )?;
        }
        if self.add_nodes.is_empty() && self.remove_nodes.is_empty() {
            writeln!(f, "No node would be added or removed{}.", if goes_further { " now" } else { "" })?;
        } else {
            writeln!(f, "Hourly cost: {}", signed_money(self.hourly_cost_change))?;
        }
        writeln!(f, "{}", self.settled)
    }
}
