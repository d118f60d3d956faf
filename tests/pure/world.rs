//! A cluster, its groups and a clock, for the planner to decide on.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tidegate::{
    api::{HealthProbePolicy, NodeGroupTemplate, ProviderKind, Time, parse},
    cluster::kinds::{KindVisitor, ModelObject, each_kind},
    model::{
        Cluster, Group, GroupId, Instance, InstanceState, Ledger, OtherAutoscalers, OwnerKind, Pod, Symbol,
        decode::{NodeObject, PodObject, decode, disruption_budget},
    },
    planner::{
        Access, Action, GroupChange, GroupState, Inputs, Pass, Plan, PlannerMemory, TemplateState, Verdict,
        WriteFailure, health::PolicySet, steering::Nominations,
    },
};

use crate::manifests::{With, eager_policy, name_of, object, template};

pub struct World {
    pub cluster: Cluster,
    pub groups: BTreeMap<String, Managed>,
    pub now: Time,
    pub write_failures: BTreeMap<Symbol, WriteFailure>,
    pub other_autoscalers: OtherAutoscalers,
    pub last_outage_ended: Option<Time>,
    pub health_policies: Vec<Arc<HealthProbePolicy>>,
    /// By name.
    policies: BTreeMap<String, Value>,
    nodes: BTreeMap<String, Value>,
    memory: PlannerMemory,
    nominations: Arc<Nominations>,
}

pub struct Managed {
    pub template: Arc<NodeGroupTemplate>,
    pub group: Group,
    pub ledger: Ledger,
    pub access: Access,
    /// Whether the provider has answered for its template.
    pub is_read: bool,
}

pub struct Decisions {
    pub changes: Vec<GroupChange>,
    pub plan: Plan,
    pub nominations: Arc<Nominations>,
}

pub fn typed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("a valid object")
}

pub fn to_pod(pod: Value) -> Pod {
    let uid = name_of(&pod).to_owned();
    typed::<PodObject>(pod.with(json!({"metadata": {"uid": uid}}))).to_pod().expect("an unfinished pod")
}

/// A ready node with 4 CPUs and 16Gi.
pub fn node(name: &str) -> Value {
    let status = json!({"allocatable": {"cpu": "4", "memory": "16Gi", "pods": 110}, "conditions": [{"type": "Ready", "status": "True"}]});
    let labels = json!({"kubernetes.io/hostname": name});
    object("Node", name, json!({"providerID": name}))
        .with(json!({"metadata": {"uid": name, "labels": labels}, "status": status}))
}

/// A template or a node with this many CPUs.
pub fn with_cpu(object: Value, cpu: u32) -> Value {
    let size = json!({"allocatable": {"cpu": cpu}});
    object.clone().with(if object["kind"] == "Node" {
        json!({"status": size})
    } else {
        json!({"spec": {"expectedNode": size}})
    })
}

pub fn labelled(object: Value, labels: Value) -> Value {
    object.with(json!({"metadata": {"labels": labels}}))
}

pub fn in_namespace(object: Value, namespace: &str) -> Value {
    object.with(json!({"metadata": {"namespace": namespace}}))
}

pub fn unschedulable(pod: Value) -> Value {
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    pod.with(json!({"status": {"conditions": [refusal]}}))
}

pub fn ready(pod: Value) -> Value {
    pod.with(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}))
}

pub fn owned_by(pod: Value, api_version: &str, kind: &str, uid: &str) -> Value {
    let owner =
        json!({"apiVersion": api_version, "kind": kind, "name": "owner", "uid": uid, "controller": true});
    pod.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

/// Owned by a ReplicaSet that exists.
pub fn replicated(pod: Value) -> Value {
    owned_by(pod, "apps/v1", "ReplicaSet", "replica-set")
}

impl World {
    pub fn new(policy: Value) -> Self {
        let mut cluster = Cluster::default();
        cluster.owners.entry(OwnerKind::ReplicaSet).or_default().entry("replica-set".into()).or_default();
        let now = "2030-01-01T00:00:00Z".parse().expect("a time");
        Self {
            cluster,
            groups: BTreeMap::new(),
            now,
            write_failures: BTreeMap::new(),
            other_autoscalers: OtherAutoscalers::default(),
            last_outage_ended: None,
            health_policies: Vec::new(),
            policies: BTreeMap::from([("default".into(), policy)]),
            nodes: BTreeMap::new(),
            memory: PlannerMemory::default(),
            nominations: Arc::default(),
        }
    }

    /// The group `g` with these nodes, which may all go at once, and a node outside it with room for 4 CPUs.
    pub fn surplus(nodes: &[&str]) -> Self {
        let mut world = Self::new(eager_policy().with_spec(json!({"scaleDown": {"unneededFor": "0s"}})));
        world.add_template(template("g"));
        nodes.iter().for_each(|name| world.join("g", node(name)));
        world.set_node(node("outside"));
        world
    }

    /// Makes this a cluster that does not serve `resource.k8s.io/v1`, so that claims are not simulated.
    pub fn without_claims_api(mut self) -> Self {
        self.cluster.devices.unavailable.insert("resourceclaims".into());
        self
    }

    pub fn advance(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }

    /// Runs a pass now and another after this many seconds, and returns the later verdict on the node's removal.
    pub fn verdict_after(&mut self, node: &str, seconds: u64) -> Verdict {
        self.pass();
        self.advance(seconds);
        self.pass().verdict(node).clone()
    }

    pub fn restart(&mut self) {
        (self.memory, self.nominations) = Default::default();
        self.memory.trust_diagnoses_from(self.now);
    }

    pub fn set_policy(&mut self, spec: Value) {
        self.set_policy_named("default", spec);
    }

    /// Adds a policy, or merges this into its spec.
    pub fn set_policy_named(&mut self, name: &str, spec: Value) {
        let policy = self.policies.remove(name).unwrap_or(object("AutoscalingPolicy", name, json!({})));
        self.policies.insert(name.into(), policy.with_spec(spec));
    }

    /// `None` takes the annotation off.
    pub fn pause(&mut self, policy: &str, scope: Option<&str>) {
        let annotations = json!({"metadata": {"annotations": {"tidegate.dev/paused": scope}}});
        self.policies.entry(policy.into()).and_modify(|it| {
            *it = it.take().with(json!({"metadata": {"annotations": {}}})).with(annotations)
        });
    }

    pub fn add_template(&mut self, template: Value) -> &mut Self {
        let name = name_of(&template).to_owned();
        let template =
            parse(template.with(json!({"apiVersion": "tidegate.dev/v1"}))).expect("a valid template");
        let group = Group::new(GroupId { provider: ProviderKind::Simulated, name: name.clone() });
        self.groups.insert(
            name,
            Managed {
                template: Arc::new(template),
                group,
                ledger: Ledger::default(),
                access: Access::Fresh,
                is_read: true,
            },
        );
        self
    }

    pub fn group(&mut self, name: &str) -> &mut Managed {
        self.groups.get_mut(name).expect("a known group")
    }

    pub fn set_node(&mut self, node: Value) {
        NodeObject::set(&mut self.cluster, name_of(&node), Some(typed(node.clone())));
        self.nodes.insert(name_of(&node).into(), node);
    }

    pub fn change_node(&mut self, name: &str, patch: Value) {
        self.set_node(self.nodes[name].clone().with(patch));
    }

    /// Moves a removal on, as its controller would.
    pub fn set_phase(&mut self, node: &str, phase: &str) {
        let record = json!(self.cluster.node(node).and_then(|node| node.removal_record.as_ref()));
        let owners = self
            .cluster
            .pods_on(node)
            .iter()
            .filter_map(|pod| Some(pod.handling.owner.as_ref()?.uid.as_str()));
        let record =
            record.with(json!({"phase": phase, "since": self.now, "owners": Vec::from_iter(owners)}));
        self.change_node(node, json!({}).annotated("tidegate.dev/retirement", &record.to_string()));
    }

    pub fn undo_removal(&mut self, node: &str) {
        self.change_node(node, json!({"metadata": {"annotations": {"tidegate.dev/retirement": null}}}));
    }

    pub fn node_object(&self, name: &str) -> &Value {
        &self.nodes[name]
    }

    /// Adds a node and its instance, filling an order if the group has one.
    pub fn join(&mut self, group: &str, node: Value) {
        self.launch(group, name_of(&node));
        self.set_node(node.with(json!({"metadata": {"creationTimestamp": self.now}})));
    }

    pub fn launch(&mut self, group: &str, name: &str) {
        let (id, launched) = (name.to_owned(), self.now);
        let group = &mut self.group(group).group;
        group.instances.push(Instance {
            provider_id: Some(id.clone()),
            id,
            node_name: None,
            launched,
            state: InstanceState::Alive,
            protected: false,
            drift: None,
        });
        group.size = group.size.max(group.launched());
    }

    pub fn add_pod(&mut self, pod: Value) {
        self.cluster.set_pod(to_pod(json!({"metadata": {"creationTimestamp": self.now}}).with(pod)));
    }

    pub fn bind(&mut self, node: &str, pod: Value) {
        self.add_pod(pod.with_spec(json!({"nodeName": node})));
    }

    /// Adds unschedulable copies of a pod, named `NAME-0` and so on.
    pub fn pend(&mut self, count: usize, pod: Value) {
        for index in 0..count {
            let name = format!("{}-{index}", name_of(&pod));
            self.add_pod(unschedulable(pod.clone().with(json!({"metadata": {"name": name}}))));
        }
    }

    /// Adds or replaces an object of any kind that the model is made of.
    pub fn add(&mut self, object: Value) {
        self.watch(object);
        assert!(self.cluster.unreadable.is_empty(), "{:?}", self.cluster.unreadable);
    }

    /// Stores an object as a watch would, whether or not it can be read.
    pub fn watch(&mut self, object: Value) {
        struct Watch<'a>(&'a mut Cluster, Value);
        impl KindVisitor for Watch<'_> {
            fn visit<K: ModelObject>(&mut self) {
                if self.1["kind"] == *K::kind(&()) {
                    match decode::<K>(&self.1.to_string()).expect("an object with a name") {
                        Ok(object) => K::set(self.0, &K::key(object.meta()), Some(object)),
                        Err(unreadable) => K::set_unreadable(self.0, &unreadable),
                    };
                }
            }
        }
        each_kind(&mut Watch(&mut self.cluster, object));
    }

    /// Removes the object of this kind that the model has under this key.
    pub fn remove(&mut self, kind: &str, key: &str) {
        struct Removal<'a>(&'a mut Cluster, &'a str, &'a str);
        impl KindVisitor for Removal<'_> {
            fn visit<K: ModelObject>(&mut self) {
                if self.1 == K::kind(&()) {
                    K::set(self.0, self.2, None);
                }
            }
        }
        each_kind(&mut Removal(&mut self.cluster, kind, key));
    }

    pub fn add_daemon_set(&mut self, daemon_set: Value) {
        let uid = name_of(&daemon_set).to_owned();
        self.add(daemon_set.with(json!({"metadata": {"uid": uid}})));
    }

    pub fn add_budget(&mut self, name: &str, app: &str, allowed: u32) {
        let status = json!({"disruptionsAllowed": allowed, "currentHealthy": 0, "desiredHealthy": 0, "expectedPods": 0});
        let budget = json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"app": app}}}, "status": status});
        self.cluster.budgets.insert(format!("default/{name}"), disruption_budget(&typed(budget)));
    }

    /// The hourly price of the nodes that a pass ordered.
    pub fn cost(&self, decisions: &Decisions) -> f64 {
        let price = |group: &str| self.groups[group].template.spec.hourly_price.unwrap_or_default();
        decisions.ordered().into_iter().fold(0.0, |sum, (group, nodes)| sum + price(group) * f64::from(nodes))
    }

    pub fn with_inputs<T>(&mut self, plan: impl FnOnce(&Inputs<'_>, &mut PlannerMemory) -> T) -> T {
        let policy = |(name, policy): (&String, &Value)| {
            let policy = parse(policy.clone().with(json!({"apiVersion": "tidegate.dev/v1"})));
            (name.clone(), Arc::new(policy.expect("a valid policy")))
        };
        let state = |it: &Managed| TemplateState {
            template: it.template.clone(),
            groups: Some(vec![GroupState {
                group: Arc::new(it.group.clone()),
                ledger: Arc::new(it.ledger.clone()),
                access: it.access,
            }])
            .filter(|_| it.is_read),
        };
        let inputs = Inputs {
            cluster: &self.cluster,
            policies: self.policies.iter().map(policy).collect(),
            templates: self.groups.values().map(state).collect(),
            health_policies: PolicySet::new(self.health_policies.clone(), Default::default(), self.now),
            begun: BTreeMap::new(),
            write_failures: self.write_failures.clone(),
            nominations: self.nominations.clone(),
            other_autoscalers: self.other_autoscalers.clone(),
            last_outage_ended: self.last_outage_ended,
            now: self.now,
        };
        plan(&inputs, &mut self.memory)
    }

    /// Runs a pass that changes nothing, and times each of its halves.
    pub fn decide(&mut self) -> (Decisions, [Duration; 2]) {
        self.with_inputs(|inputs, memory| {
            let start = Instant::now();
            let (pass, changes) = Pass::scale_up(inputs, memory);
            let nominations = Arc::new(pass.nominations());
            let first_half = start.elapsed();
            let plan = pass.conclude();
            (Decisions { changes, plan, nominations }, [first_half, start.elapsed() - first_half])
        })
    }

    /// Runs a pass, and then stores its ledgers, orders and removals as the operator would.
    pub fn pass(&mut self) -> Decisions {
        let (decisions, _) = self.decide();
        self.nominations = decisions.nominations.clone();
        for change in &decisions.changes {
            let managed = self.group(&change.group.name);
            managed.ledger = typed(json!(change.intent()));
            if let Some(Action::Grow { order, .. }) = &change.action {
                managed.group.size = order.wanted;
            }
        }
        for removal in &decisions.plan.removals {
            let record =
                json!({}).annotated("tidegate.dev/retirement", &json!(removal.removal_record).to_string());
            self.change_node(&removal.node.name, record);
        }
        decisions
    }
}

impl Decisions {
    /// The nodes ordered, by group.
    pub fn ordered(&self) -> Vec<(&str, u32)> {
        let ordered = self.changes.iter().filter_map(|change| match &change.action {
            Some(Action::Grow { order, .. }) => Some((change.group.name.as_str(), order.nodes())),
            _ => None,
        });
        ordered.collect()
    }

    pub fn removed(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.plan.removals.iter().map(|removal| removal.node.name.as_str()).collect();
        names.sort_unstable();
        names
    }

    /// Why the node stays, or "Removed".
    pub fn fate(&self, node: &str) -> &'static str {
        let stay =
            self.plan.stays.iter().find(|(it, _)| it.name.as_str() == node).map(|(_, stay)| stay.reason());
        stay.or(self.removed().contains(&node).then_some("Removed")).expect("the node is decided on")
    }

    /// Why the node stays, in words.
    pub fn why(&self, node: &str) -> String {
        let stay = self.plan.stays.iter().find(|(it, _)| it.name.as_str() == node);
        stay.expect("the node stays").1.to_string()
    }

    pub fn verdict(&self, node: &str) -> &Verdict {
        &self.plan.permits[node].verdict
    }

    /// Why the first unplaced pods get no node of this group.
    pub fn reason(&self, group: &str) -> &str {
        &self.plan.unplaced[0].reasons[group]
    }
}
