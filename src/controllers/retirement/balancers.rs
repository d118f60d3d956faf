//! Has a node and its pods leave their load balancers before anything on it stops.

use std::{net::IpAddr, sync::Arc, time::Duration};

use chrono::Utc;

use super::Removal;
use crate::{
    api::{Departure, Drain, Release, TargetGroupBinding, TargetType, Time},
    cloud::CloudError,
    cluster::{AwsBinding, Event, key_of},
    model::{Pod, Target},
    planner::targets::{Marked, may_follow_pods, may_target_nodes, service_of},
};

const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// How far a node or a pod is with leaving.
pub(super) enum Leave {
    /// With what an event should say of it.
    Granted(Option<Event>),
    Awaited(String),
}

/// The binding that has yet to let it go, if any; or else whether it is some binding's last target.
fn leave(marked: &Marked, mark: Time, bindings: &[String], drain: &Drain) -> Leave {
    let (timeout, mut remark) = (drain.load_balancer_timeout, None);
    for binding in bindings {
        // A successor can start only once another pod has drained, and draining has the whole timeout after that.
        let patience = mark + timeout.get();
        let (start, what) = match marked.answer(binding, mark).map(|answer| (answer.state, answer.since)) {
            Some((Release::Drained, _)) => continue,
            Some((Release::Last, _)) => {
                let message = format!(
                    "it is the last target of binding {binding}, so it stays registered until it stops"
                );
                remark = remark.or(Some(Event::warning("LastTarget", message)));
                continue;
            }
            Some((Release::Draining, since)) => (since.clamp(mark, patience + timeout.get()), "drain from"),
            Some((Release::Needed, _)) => (patience, "have a healthy successor in"),
            None => (mark, "be deregistered from"),
        };
        let what = format!("to {what} binding {binding}");
        if Utc::now() < start + timeout.get() {
            return Leave::Awaited(what);
        }
        remark = Some(timed_out(&format!("it {what}"), drain));
    }
    Leave::Granted(remark)
}

fn keys(bindings: Vec<Arc<TargetGroupBinding>>) -> Vec<String> {
    bindings.iter().map(|binding| key_of(&**binding)).collect()
}

fn timed_out(what: &str, drain: &Drain) -> Event {
    let message = format!(
        "gave up waiting for {what} (drain.loadBalancerTimeout is {}); going on",
        drain.load_balancer_timeout
    );
    Event::warning("LoadBalancerTimedOut", message)
}

impl Removal<'_> {
    /// The node's mark, with the addresses that its pods will no longer tell once they are gone.
    pub(super) fn departure(&self, pods: &[Pod]) -> Departure {
        let traffic = &self.context.state.traffic;
        let (theirs, services) = (traffic.aws_bindings.read().clone(), traffic.services.read());
        let addresses_in = |binding: &AwsBinding| {
            let endpoints = services.endpoints(&binding.service());
            let here = endpoints.filter(|endpoint| pods.iter().any(|pod| *pod.uid == *endpoint.pod_uid));
            Vec::from_iter(here.map(|endpoint| endpoint.address))
        };
        let all = theirs.into_iter().map(|(key, binding)| (key, addresses_in(&binding)));
        Departure {
            since: Utc::now(),
            addresses: all.filter(|(_, it)| !it.is_empty()).collect(),
            ..Departure::default()
        }
    }

    /// Services may not have been listed yet when the drain began.
    pub(super) async fn add_late_addresses(&mut self, pods: &[Pod]) -> kube::Result<()> {
        let mut found = self.departure(pods).addresses;
        let Some(departure) = &mut self.record.departure else { return Ok(()) };
        found.retain(|binding, _| !departure.addresses.contains_key(binding));
        if !found.is_empty() {
            departure.addresses.extend(found);
            self.save().await?;
        }
        Ok(())
    }

    /// The bindings that must answer a mark on this pod.
    pub(super) fn bindings_of(&self, pod: &Pod, drain: &Drain) -> Vec<String> {
        let prefix = format!("{}/", pod.identity.namespace);
        keys(self.context.state.traffic.acting(&prefix, |binding, service, services| {
            !drain.load_balancer_timeout.get().is_zero()
                && may_follow_pods(binding, service)
                && services.endpoints(&service_of(binding)).any(|endpoint| *endpoint.pod_uid == *pod.uid)
        }))
    }

    /// When the pod was marked, if that was during this drain. Its owner can write a mark too, which must not put off the deadline.
    pub(super) fn mark_on(&self, pod: &Pod) -> Option<Time> {
        let since = self.node.mark()?;
        pod.serving.mark().filter(|mark| (since..=since.max(Utc::now() + CLOCK_SKEW)).contains(mark))
    }

    pub(super) fn leave_for(&self, pod: &Pod, mark: Time, bindings: &[String], drain: &Drain) -> Leave {
        match leave(&Marked::Pod(Arc::new(pod.clone())), mark, bindings, drain) {
            Leave::Awaited(what) => Leave::Awaited(format!("pod {pod} {what}")),
            granted => granted,
        }
    }

    /// What the node itself still waits for. Some balancers let it go only once it `is_emptied` of all but daemons.
    pub(super) async fn await_balancers(
        &mut self,
        is_emptied: bool,
        drain: &Drain,
    ) -> kube::Result<Option<String>> {
        let Some(mut departure) = self.record.departure.clone() else { return Ok(None) };
        let (now, timeout) = (Utc::now(), drain.load_balancer_timeout.get());
        if now < departure.since + drain.load_balancer_delay.get() {
            return Ok(Some(format!(
                "{} after the exclude label (drain.loadBalancerDelay)",
                drain.load_balancer_delay
            )));
        } else if timeout.is_zero() {
            return Ok(None);
        }
        let marked = Marked::Node(Arc::new(self.node.clone()));

        let mut stage = (departure.since, leave(&marked, departure.since, &self.node_bindings(false), drain));
        if self.context.traffic_staleness().is_some() && now < departure.since + timeout {
            stage.1 = Leave::Awaited("to be looked up, since Services or bindings cannot be watched".into());
        }
        if is_emptied && matches!(stage.1, Leave::Granted(_)) {
            let since = departure.emptied_since.unwrap_or(now);
            let is_done = |binding: &&String| {
                marked
                    .answer(binding, departure.since)
                    .is_some_and(|it| matches!(it.state, Release::Drained | Release::Last))
            };
            let awaited = match self.node_bindings(true).iter().find(|binding| !is_done(binding)) {
                Some(binding) => Some(format!("to drain from binding {binding}")),
                None => self.lingering_target(&departure).await,
            };
            if let Some(what) = awaited {
                departure.emptied_since = Some(since);
                stage = match now < since + timeout {
                    true => (since, Leave::Awaited(what)),
                    false => (since, Leave::Granted(Some(timed_out(&format!("it {what}"), drain)))),
                };
            }
        }
        let awaited = match stage {
            (since, Leave::Granted(Some(event))) if departure.reported < Some(since) => {
                departure.reported = Some(since);
                self.context.term.recorder.node(&self.node, event);
                None
            }
            (_, Leave::Granted(_)) => None,
            (_, Leave::Awaited(what)) => Some(format!("the node {what}")),
        };
        if self.record.departure.replace(departure.clone()) != Some(departure) {
            self.save().await?;
        }
        Ok(awaited)
    }

    /// The bindings that must answer the node's mark. A local Service's keep it for as long as it has pods of theirs.
    fn node_bindings(&self, is_local: bool) -> Vec<String> {
        let traffic = &self.context.state.traffic;
        keys(traffic.acting("", |binding, service, _| {
            service.is_local == is_local && may_target_nodes(binding, service)
        }))
    }

    /// AWS's controller answers no mark, so its groups are read.
    async fn lingering_target(&self, departure: &Departure) -> Option<String> {
        let traffic = &self.context.state.traffic;
        let theirs = traffic.aws_bindings.read().clone();
        for (key, binding) in theirs {
            let ids = self.ids_in(&binding, departure.addresses.get(&key).map_or(&[], Vec::as_slice)).await;
            if ids.is_empty() {
                continue;
            }
            let is_ours = |target: &&Target| ids.contains(&target.id);
            match self.context.balancers.glance(&binding.spec).await {
                Ok(healths) => {
                    if let Some(target) = healths.keys().find(is_ours) {
                        return Some(format!("to drain as {target} from AWS's binding {key}"));
                    }
                }
                Err(CloudError::NotFound(_) | CloudError::Denied(_)) => {}
                Err(error) => return Some(format!("to be looked up in AWS's binding {key} ({error})")),
            }
        }
        None
    }

    /// What the node and its departed pods may be called in the binding's group.
    async fn ids_in(&self, binding: &AwsBinding, addresses: &[IpAddr]) -> Vec<String> {
        let (spec, state) = (&binding.spec, &self.context.state);
        let is_allowed =
            state.traffic.access().is_ok_and(|it| it.refusal(&binding.namespace, spec, None).is_none());
        if spec.iam_role_arn_to_assume.is_some() && !is_allowed {
            return Vec::new();
        }
        let cluster = state.model.read().await;
        let services = state.traffic.services.read();
        // An address that is in use, by a daemon here or by a new pod elsewhere, will not be deregistered.
        let is_in_use = |address: &&IpAddr| {
            let mut users =
                services.endpoints(&binding.service()).filter(|endpoint| endpoint.address == **address);
            users.any(|endpoint| cluster.pod(&endpoint.pod_uid).is_some_and(|pod| !pod.is_terminating()))
        };
        let addresses =
            addresses.iter().filter(|it| spec.target_type != Some(TargetType::Instance) && !is_in_use(it));
        let instance = self.node.instance_id().filter(|_| spec.target_type != Some(TargetType::Ip));
        addresses.map(ToString::to_string).chain(instance.map(Into::into)).collect()
    }
}
