//! A cloud that runs out of stock, boots slowly or never, and takes machines away.

use std::time::Duration;

use tidegate::{
    api::Time,
    model::{Group, GroupId, Instance, InstanceState},
    planner::Access,
};

use super::{
    Voyage,
    scene::{GroupSpec, pick},
};
use crate::prelude::*;

pub struct Cloud {
    /// As it really is.
    pub group: Group,
    /// It cannot be read before this.
    pub silent_until: Time,
    stock: u32,
    launches: u32,
    /// When each of these instances becomes a node.
    booting: Vec<(String, Time)>,
    /// And when each of these is taken away.
    doomed: Vec<(String, Time)>,
}

impl Cloud {
    pub fn new(spec: &GroupSpec) -> Self {
        Self {
            group: Group { can_cancel: true, ..Group::new(GroupId::simulated(&spec.name)) },
            silent_until: Time::default(),
            stock: u32::MAX,
            launches: 0,
            booting: Vec::new(),
            doomed: Vec::new(),
        }
    }

    pub fn size(&self) -> u32 {
        self.group.size
    }

    pub fn end(&mut self, instance: &str, shrinks: bool) {
        for it in
            self.group.instances.iter_mut().filter(|it| it.id == instance && it.state == InstanceState::Alive)
        {
            it.state = InstanceState::Leaving;
            self.group.size -= u32::from(shrinks);
        }
    }
}

fn due(events: &mut Vec<(String, Time)>, now: Time) -> Vec<String> {
    events.extract_if(.., |(_, at)| *at <= now).map(|(name, _)| name).collect()
}

impl Voyage {
    pub(super) fn run_clouds(&mut self) {
        for (index, spec) in self.scene.groups.clone().iter().enumerate() {
            self.end_machines(index);
            self.launch_machines(index, spec);
            self.boot_machines(index, spec);
            self.interrupt(index);
            let (cloud, now) = (&self.clouds[index], self.world.now);
            let seen = self.world.group(&spec.name);
            let read = if now < cloud.silent_until {
                (&seen.group, Access::Stale)
            } else {
                (&cloud.group, Access::Fresh)
            };
            if read != (&seen.group, seen.access) {
                (seen.group, seen.access, self.is_dirty) = (read.0.clone(), read.1, true);
            }
        }
    }

    fn end_machines(&mut self, index: usize) {
        let cloud = &mut self.clouds[index];
        let ended = cloud.group.instances.extract_if(.., |it| it.state == InstanceState::Leaving);
        for Instance { id, .. } in ended.collect::<Vec<_>>() {
            self.clouds[index].booting.retain(|(name, _)| *name != id);
            self.world
                .cluster
                .pods_on(&id)
                .to_vec()
                .iter()
                .for_each(|pod| _ = self.world.cluster.remove_pod(&pod.uid));
            self.world.cluster.remove_node(&id);
            self.note("gone", id);
        }
        let cloud = &mut self.clouds[index];
        due(&mut cloud.doomed, self.world.now).iter().for_each(|name| cloud.end(name, false));
    }

    fn launch_machines(&mut self, index: usize, spec: &GroupSpec) {
        if !self.is_stormy || self.chance(40) {
            self.clouds[index].stock =
                if self.is_stormy { pick(&[0, 1, 2, u32::MAX, u32::MAX], &mut self.dice) } else { u32::MAX };
        }
        while self.clouds[index].group.unfilled() > 0
            && self.clouds[index].group.launched() < self.clouds[index].stock
        {
            let boot =
                if self.chance(5) { pick(&[60, 120, 100_000], &mut self.dice) } else { self.dice.u64(3..20) };
            let (cloud, launched) = (&mut self.clouds[index], self.world.now);
            cloud.launches += 1;
            let id = format!("{}-{}", spec.name, cloud.launches);
            cloud.booting.push((id.clone(), launched + Duration::from_secs(boot)));
            let (provider_id, state) = (Some(id.clone()), InstanceState::Alive);
            cloud.group.instances.push(Instance {
                id,
                provider_id,
                node_name: None,
                launched,
                state,
                protected: false,
            });
        }
        let group = &mut self.clouds[index].group;
        let was_fine = group.launch_error.is_none();
        group.launch_error = (group.unfilled() > 0).then(|| "out of stock".into());
        if was_fine && group.launch_error.is_some() {
            self.note("stock-out", &spec.name);
        }
    }

    fn boot_machines(&mut self, index: usize, spec: &GroupSpec) {
        for name in due(&mut self.clouds[index].booting, self.world.now) {
            let node = labelled(with_cpu(node(&name), spec.cpu), json!({ZONE: spec.zone}));
            self.world.set_node(node.with(json!({"metadata": {"creationTimestamp": self.world.now}})));
            self.note("joined", name);
        }
    }

    fn interrupt(&mut self, index: usize) {
        let instances = self.clouds[index].group.instances.clone();
        let victim = self.dice.choice(instances).filter(|it| self.world.cluster.node(&it.id).is_some());
        if let Some(Instance { id, .. }) = victim.filter(|_| self.chance(200)) {
            self.world.change_node(
                &id,
                json!({"spec": {"taints": [taint("aws-node-termination-handler/spot-itn")]}}),
            );
            self.clouds[index].doomed.push((id.clone(), self.world.now + Duration::from_secs(30)));
            self.note("notice", id);
        }
    }
}
