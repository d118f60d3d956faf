//! Deployments that grow and shrink, their disruption budgets, and a scheduler that favours the emptiest node.

use std::sync::Arc;

use fastrand::Rng;
use tidegate::model::{Node, Pod, Resource, Scheduling, Site};

use super::{
    Voyage,
    scene::{GroupSpec, pick},
};
use crate::prelude::*;

#[derive(Debug)]
pub struct App {
    name: String,
    millicores: i64,
    zone: Option<&'static str>,
    /// At most one pod on a node.
    is_spread: bool,
    pub is_protected: bool,
    /// At most one pod may be down.
    has_budget: bool,
    replicas: usize,
    births: u32,
}

impl App {
    pub fn roll(index: usize, dice: &mut Rng) -> Self {
        Self {
            name: format!("app{index}"),
            millicores: pick(&[300, 700, 1000, 1500, 3000, 7000], dice),
            zone: pick(&[None, None, None, Some("a"), Some("b")], dice),
            is_spread: dice.u8(..6) == 0,
            is_protected: dice.u8(..8) == 0,
            has_budget: dice.u8(..3) == 0,
            replicas: dice.usize(..12),
            births: 0,
        }
    }

    pub fn suits(&self, group: &GroupSpec) -> bool {
        self.millicores <= i64::from(group.cpu) * 1000 && self.zone.is_none_or(|zone| zone == group.zone)
    }

    fn owns(&self, pod: &Pod) -> bool {
        pod.name.starts_with(&self.name)
    }

    fn next_pod(&mut self) -> Value {
        self.births += 1;
        let (labels, cpu) = (json!({"app": self.name}), format!("{}m", self.millicores));
        let pod = labelled(replicated(pod(&format!("{}-{}", self.name, self.births), &cpu)), labels.clone());
        let apart = if self.is_spread { required("podAntiAffinity", &labels, HOST) } else { json!({}) };
        pod.with_spec(apart.with(json!({"nodeSelector": self.zone.map(|zone| json!({ZONE: zone}))})))
            .annotated("karpenter.sh/do-not-disrupt", &self.is_protected.to_string())
    }

    /// The share of the node that would be left, in thousandths, if the pod fits.
    fn score(&self, node: &Node, site: &Site) -> Option<i64> {
        let whole = node.allocatable.get(&Resource::Cpu);
        let left = whole - site.requested.get(&Resource::Cpu) - self.millicores;
        let fits = left >= 0
            && node.taints.is_empty()
            && node.retirement.is_none()
            && self.zone.is_none_or(|zone| node.labels.named(ZONE).is_some_and(|it| it.as_str() == zone))
            && !(self.is_spread && site.pods.iter().any(|pod| self.owns(pod)));
        fits.then_some(1000 * left / whole)
    }
}

impl Voyage {
    pub(super) fn app_of(&self, pod: &Pod) -> &App {
        self.apps.iter().find(|app| app.owns(pod)).expect("a pod has an app")
    }

    fn pods_of(&self, app: &App) -> Vec<Arc<Pod>> {
        let mut pods: Vec<_> = self.world.cluster.pods().filter(|pod| app.owns(pod)).cloned().collect();
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        pods
    }

    /// What the API server says to an eviction.
    pub(super) fn allows_disruption(&self, app: &App) -> bool {
        !app.has_budget || self.pods_of(app).iter().filter(|pod| pod.node().is_some()).count() >= app.replicas
    }

    pub(super) fn run_workloads(&mut self) {
        for index in 0..self.apps.len() {
            if self.chance(30) {
                self.apps[index].replicas = self.dice.usize(..12);
                self.note("scaled", format!("{:?}", self.apps[index]));
            }
            let mut pods = self.pods_of(&self.apps[index]);
            self.dice.shuffle(&mut pods);
            pods.iter()
                .skip(self.apps[index].replicas)
                .for_each(|pod| _ = self.world.cluster.remove_pod(&pod.uid));
            for _ in pods.len()..self.apps[index].replicas {
                self.world.add_pod(unschedulable(self.apps[index].next_pod()));
                self.is_dirty = true;
            }
        }
        self.schedule();
        for app in self.apps.iter().filter(|app| app.has_budget) {
            let allowed = u32::from(self.allows_disruption(app));
            if self.world.cluster.budgets.get(&format!("default/{}", app.name)).map(|it| it.allowed)
                != Some(allowed)
            {
                self.world.add_budget(&app.name, &app.name, allowed);
                self.is_dirty = true;
            }
        }
    }

    /// In no order that the plan knows of.
    fn schedule(&mut self) {
        let mut waiting: Vec<_> = self.world.cluster.unbound_pods().cloned().collect();
        waiting.sort_by(|a, b| a.name.cmp(&b.name));
        self.dice.shuffle(&mut waiting);
        for pod in waiting {
            let app = self.app_of(&pod);
            let scores = self
                .world
                .cluster
                .nodes()
                .filter_map(|(node, site)| Some((app.score(node, site)?, node.name.clone())));
            if let Some((_, node)) = scores.max() {
                self.note("bound", (&pod.name, &node));
                self.world.cluster.set_pod(Pod { scheduling: Scheduling::Bound(node), ..(*pod).clone() });
            }
        }
    }
}
