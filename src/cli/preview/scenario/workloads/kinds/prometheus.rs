//! The StatefulSets of the Prometheus operator's kinds, which have a pod's fields but no template.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Lookup, PodSets, Uncounted};
use crate::{
    cli::{
        files::{Field, Object},
        preview::scenario::{
            pods::claim_template,
            workloads::pod_set::{PodSet, STATEFUL_SET, Update},
        },
    },
    model::decode::{Amounts, PodObject},
};

const MAX_SHARDS: usize = 1000;

/// The fields that the operator copies into the pod's spec.
const COPIED: [&str; 10] = [
    "affinity",
    "hostNetwork",
    "initContainers",
    "nodeSelector",
    "priorityClassName",
    "schedulerName",
    "terminationGracePeriodSeconds",
    "tolerations",
    "topologySpreadConstraints",
    "volumes",
];

/// What the operator calls the parts of one kind.
struct Names {
    /// The start of the StatefulSet's name.
    prefix: &'static str,
    /// The value of the label `app.kubernetes.io/name`.
    app: &'static str,
    container: &'static str,
    /// The end of the data volume's name.
    volume: &'static str,
}

impl Names {
    fn of(kind: &str) -> Self {
        let (prefix, app, container, volume) = match kind {
            "Prometheus" => ("prometheus", "prometheus", "prometheus", "db"),
            "PrometheusAgent" => ("prom-agent", "prometheus-agent", "prometheus", "db"),
            "Alertmanager" => ("alertmanager", "alertmanager", "alertmanager", "db"),
            _ => ("thanos-ruler", "thanos-ruler", "thanos-ruler", "data"),
        };
        Self { prefix, app, container, volume }
    }
}

pub(super) fn stateful_sets(object: &Object, _: Lookup<'_>) -> PodSets {
    let (spec, names, name) = (object.field("spec"), Names::of(&object.kind), object.name());
    if spec.value["mode"] == "DaemonSet" {
        return Err(Uncounted("add the DaemonSet that the operator makes of it".into()).into());
    } else if spec.get("paused").is_true()? {
        return Ok(Vec::new());
    }
    let has_shards = object.kind.starts_with("Prometheus");
    let shards = spec.get("shards").count()?.filter(|_| has_shards).unwrap_or(1).max(1);
    if shards > MAX_SHARDS {
        return Err(spec.get("shards").error(format!("it is over the limit of {MAX_SHARDS}: ask for fewer")));
    }
    let (replicas, stem) = (spec.get("replicas").count()?.unwrap_or(1), format!("{}-{name}", names.prefix));
    let template = template(object, &names)?;
    let claim = spec.get("storage.volumeClaimTemplate");
    let has_claim =
        claim.is_set() && ["emptyDir", "ephemeral"].iter().all(|it| spec.value["storage"][it].is_null());
    let mut claim = has_claim.then(|| claim_template(&claim)).transpose()?;
    if let Some(claim) = &mut claim {
        claim.metadata.name.get_or_insert_with(|| format!("{stem}-{}", names.volume));
    }
    let shard = |index: usize| {
        let set_name = if index == 0 { stem.clone() } else { format!("{stem}-shard-{index}") };
        let mut set =
            PodSet::new(set_name, &Field { value: &template, ..spec.clone() }, replicas, STATEFUL_SET)?
                .selected_by("app.kubernetes.io/name", names.app)
                .selected_by("app.kubernetes.io/instance", name)
                .labelled("app.kubernetes.io/managed-by", "prometheus-operator")
                .labelled(names.app, name);
        if has_shards {
            set = set.labelled("operator.prometheus.io/name", name);
            set = set.selected_by("operator.prometheus.io/shard", &index.to_string());
        }
        set.claims.extend(claim.clone());
        Ok(set.stateful().updated(Update::ROLL))
    };
    (0..shards).map(shard).collect()
}

/// The pod template. It lacks the config reloader, whose small requests are flags of the operator.
fn template(object: &Object, names: &Names) -> anyhow::Result<Value> {
    // The fields have the same names as a pod's, so an error in this decoding names the right one.
    object.decode::<PodObject>()?;
    let spec = object.field("spec");
    for field in ["labels", "annotations"] {
        spec.get("podMetadata").get(field).decode::<Option<BTreeMap<String, String>>>()?;
    }
    let container = |name: &str, resources: &Value| {
        let mut container = json!({"name": name});
        json_patch::merge(&mut container, &json!({"resources": resources}));
        container
    };
    let mut containers = vec![container(names.container, &spec.value["resources"])];
    if names.container != "prometheus" && spec.value["resources"]["requests"]["memory"].is_null() {
        json_patch::merge(&mut containers[0], &json!({"resources": {"requests": {"memory": "200Mi"}}}));
    }
    if spec.get("thanos").is_set() {
        for amounts in ["requests", "limits"] {
            spec.get("thanos.resources").get(amounts).decode::<Option<Amounts>>()?;
        }
        containers.push(container("thanos-sidecar", &spec.value["thanos"]["resources"]));
    }
    for patch in spec.get("containers").items()? {
        match containers.iter_mut().find(|known| known["name"] == patch.value["name"]) {
            Some(known) => json_patch::merge(known, patch.value),
            None => containers.push(patch.value.clone()),
        }
    }
    let mut template = json!({"spec": {"containers": containers}});
    json_patch::merge(&mut template, &json!({"metadata": spec.value["podMetadata"]}));
    for field in COPIED.into_iter().filter(|field| !spec.value[field].is_null()) {
        template["spec"][field] = spec.value[field].clone();
    }
    Ok(template)
}
