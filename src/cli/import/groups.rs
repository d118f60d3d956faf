//! Imports Cluster Autoscaler's node groups as templates.

use anyhow::{Context, bail};
use serde_json::{Map, Value, json};

use super::{Import, autoscaler::duration, config_files, file_name, flags::Flags, priorities::Priorities};
use crate::{api::NodeGroupTemplate, cli::files::Object, model::digest};

pub(super) const TAG_PREFIX: &str = "k8s.io/cluster-autoscaler/";

enum Cloud {
    Aws {
        region: String,
    },
    Alibaba {
        region: String,
    },
    /// `secret` is to hold the kubeconfig of a separate management cluster.
    ClusterApi {
        secret: Option<&'static str>,
    },
    Grpc {
        address: String,
    },
}

impl Cloud {
    fn naming(&self, group: &str) -> Option<Value> {
        Some(match self {
            Self::Aws { region } => json!({"aws": {"region": region, "autoScalingGroup": group}}),
            Self::Alibaba { region } => json!({"alibabaCloud": {"region": region, "scalingGroupID": group}}),
            Self::Grpc { address } => json!({"externalGRPC": {"address": address, "nodeGroup": group}}),
            Self::ClusterApi { .. } => {
                let [kind, namespace, name] = Vec::from_iter(group.split('/')).try_into().ok()?;
                json!({"clusterAPI": {"kind": kind, "namespace": namespace, "name": name}})
            }
        })
    }
}

/// A valid Kubernetes name that resembles the group's. Different groups get different names.
fn template_name(group: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let name: String = group.chars().map(plain).take(63).collect();
    match name.trim_matches('-') {
        name if name == group => name.into(),
        name => format!("{name}-{}", &digest(group)[..6]).trim_start_matches('-').into(),
    }
}

impl Import {
    pub(super) fn groups(
        &mut self,
        flags: &mut Flags,
        region: Option<String>,
        has_priorities: bool,
        objects: &[Object],
    ) -> anyhow::Result<()> {
        let (named, searches) = (flags.take_all("nodes"), flags.take_all("node-group-auto-discovery"));
        let Some(cloud) = self.cloud(flags, region, objects)? else { return Ok(()) };
        let mut shared = json!({});
        for (flag, field) in [
            ("initial-node-group-backoff-duration", "initialDelay"),
            ("max-node-group-backoff-duration", "maxDelay"),
        ] {
            if let Some(delay) = self.convert(flags, flag, duration) {
                shared["launchRetry"][field] = delay;
            }
        }
        let priorities = if has_priorities { self.priorities(objects) } else { Priorities::default() };
        let named: Vec<_> = named.iter().filter_map(|text| self.bounds(text)).collect();
        let mut discovering: Vec<_> =
            searches.iter().filter_map(|search| self.discovery(&cloud, search)).collect();
        match &cloud {
            Cloud::ClusterApi { .. } if searches.is_empty() => discovering.push(json!({"clusterAPI": {}})),
            Cloud::Grpc { address } => discovering.push(json!({"externalGRPC": {"address": address}})),
            _ => {}
        }
        if named.is_empty() && discovering.is_empty() {
            self.note("no group is carried over, so the policy does nothing: give --nodes or --node-group-auto-discovery, or write a NodeGroupTemplate");
        }
        // Naming a group beats discovering it, which is how a discovered group gets a priority of its own.
        let is_ranked = |name: &&str| !discovering.is_empty() && named.iter().all(|(other, _)| other != name);
        let ranked: Vec<_> = priorities.ranked_groups().filter(is_ranked).map(|name| (name, None)).collect();
        if !discovering.is_empty() && priorities.lacks_groups() {
            self.note("discovered groups get no priority: add the ConfigMap cluster-autoscaler-status, which names them");
        }
        let mut add = |name: String, provider: Value, group: Option<&str>, bounds: Option<[u32; 2]>| {
            let mut spec = shared.clone();
            spec["provider"] = provider;
            if let Cloud::ClusterApi { secret: Some(secret) } = &cloud {
                spec["provider"]["clusterAPI"]["kubeconfigSecretName"] = (*secret).into();
            }
            if let Some(priority) = priorities.of(group) {
                spec["priority"] = priority.into();
            }
            if let Some([min, max]) = bounds {
                (spec["minSize"], spec["maxSize"]) = (min.into(), max.into());
            }
            self.add::<NodeGroupTemplate>(json!({"name": name}), spec);
        };
        for (group, bounds) in named.into_iter().chain(ranked) {
            add(template_name(group), cloud.naming(group).unwrap_or_default(), Some(group), bounds);
        }
        for (index, provider) in discovering.into_iter().enumerate() {
            add(format!("discovered-{}", index + 1), provider, None, None);
        }
        self.note("Tidegate grows a group that is below its min size, as --enforce-node-group-min-size does");
        Ok(())
    }

    fn cloud(
        &mut self,
        flags: &mut Flags,
        region: Option<String>,
        objects: &[Object],
    ) -> anyhow::Result<Option<Cloud>> {
        let stated = ["AWS_REGION", "AWS_DEFAULT_REGION", "REGION_ID"]
            .iter()
            .find_map(|name| flags.environment.get(*name));
        let region = region.or(stated.cloned()).context("the groups' region is not known: add --region");
        Ok(Some(match flags.take("cloud-provider").as_deref() {
            Some("aws") => Cloud::Aws { region: region? },
            Some("alicloud") => Cloud::Alibaba { region: region? },
            Some("clusterapi") => Cloud::ClusterApi { secret: self.management_secret(flags) },
            Some("externalgrpc") => {
                let path = flags.take("cloud-config").unwrap_or_default();
                let mut files = config_files(objects).filter(|(_, key, _)| *key == file_name(&path));
                let address =
                    |text| Some(serde_saphyr::from_str::<Value>(text).ok()?["address"].as_str()?.to_owned());
                let Some(address) = files.find_map(|(.., text)| address(text)) else {
                    bail!(
                        "the gRPC provider's address is not known: add the ConfigMap that --cloud-config is from"
                    );
                };
                self.note(
                    "the gRPC certificates are not carried over: put them in a Secret, and set tlsSecretName",
                );
                Cloud::Grpc { address }
            }
            other => {
                let name = other.unwrap_or("that --cloud-provider defaults to");
                self.note(format!(
                    "the groups of provider {name} are not carried over: serve it by externalGRPC"
                ));
                return Ok(None);
            }
        }))
    }

    /// Cluster Autoscaler reads Machines through `--cloud-config`, or else through `--kubeconfig`, unless the first is
    /// authoritative. It then reads them in the cluster that it runs in.
    fn management_secret(&mut self, flags: &mut Flags) -> Option<&'static str> {
        const SECRET: &str = "management-kubeconfig";
        let is_authoritative =
            flags.take("clusterapi-cloud-config-authoritative").is_some_and(|it| it != "false");
        if flags.take("cloud-config").is_some_and(|path| !path.is_empty()) {
            self.note(format!(
                "the management cluster's kubeconfig is not carried over: put it in the Secret {SECRET} of the operator's namespace, under the key value"
            ));
            return Some(SECRET);
        } else if is_authoritative && flags.take("kubeconfig").is_some() {
            self.note(
                "--kubeconfig is not carried over: apply these resources to the workload cluster, and run Tidegate in the management cluster with --workload-kubeconfig-secret",
            );
        }
        None
    }

    fn bounds<'t>(&mut self, text: &'t str) -> Option<(&'t str, Option<[u32; 2]>)> {
        let read = || {
            let [min, max, name] = Vec::from_iter(text.splitn(3, ':')).try_into().ok()?;
            Some((name, Some([min.parse().ok()?, max.parse().ok()?])))
        };
        read().or_else(|| {
            self.note(format!("--nodes is not carried over: {text:?} is not MIN:MAX:NAME"));
            None
        })
    }

    fn discovery(&mut self, cloud: &Cloud, search: &str) -> Option<Value> {
        let pairs = |list: &str| -> Map<_, _> {
            let pairs =
                list.split(',').filter(|it| !it.is_empty()).map(|it| it.split_once('=').unwrap_or((it, "")));
            pairs.map(|(key, value)| (key.trim().to_owned(), value.trim().into())).collect()
        };
        let provider = match (cloud, search.strip_prefix("asg:tag="), search.strip_prefix("clusterapi:")) {
            (Cloud::Aws { region }, Some(list), _) => {
                self.tagged(pairs(list)).map(|it| json!({"aws": {"region": region, "discover": it}}))
            }
            (Cloud::ClusterApi { .. }, _, Some(list)) => {
                let mut labels = pairs(list);
                let mut spec: Map<_, _> =
                    ["namespace", "clusterName"].iter().filter_map(|key| labels.remove_entry(*key)).collect();
                spec.extend(
                    (!labels.is_empty()).then(|| ("selector".into(), json!({"matchLabels": labels}))),
                );
                Some(json!({"clusterAPI": spec}))
            }
            _ => None,
        };
        if provider.is_none() {
            self.note(format!(
                "--node-group-auto-discovery={search} is not carried over: name the groups, or on AWS find them by the tag {TAG_PREFIX}CLUSTER"
            ));
        }
        provider
    }

    fn tagged(&mut self, mut tags: Map<String, Value>) -> Option<Value> {
        let enabled = format!("{TAG_PREFIX}enabled");
        let had_enabled = tags.contains_key(&enabled);
        let is_cluster = |key: &&String| {
            **key != enabled && key.strip_prefix(TAG_PREFIX).is_some_and(|it| !it.contains('/'))
        };
        let cluster = tags.keys().find(is_cluster)?.clone();
        // These two tags are implied. Either one is still listed if it has a value, since that narrows the search.
        tags.retain(|key, value| !([&enabled, &cluster].contains(&key) && value == ""));
        if !had_enabled {
            self.note(format!("Tidegate discovers only the groups that also have the tag {enabled}"));
        }
        let mut discover = json!({"clusterName": cluster[TAG_PREFIX.len()..]});
        if !tags.is_empty() {
            discover["tags"] = tags.into();
        }
        Some(discover)
    }
}
