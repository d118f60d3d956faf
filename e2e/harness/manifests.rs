//! Small objects for tests to build on.

use serde_json::{Value, json};

pub trait With {
    /// Merges in more fields, as a JSON merge patch does.
    fn with(self, more: Value) -> Value;

    fn with_spec(self, spec: Value) -> Value;

    fn annotated(self, key: &str, value: &str) -> Value;
}

impl With for Value {
    fn with(self, more: Value) -> Value {
        match (self, more) {
            (Value::Object(mut fields), Value::Object(more)) => {
                for (key, value) in more {
                    let old = fields.remove(&key).unwrap_or_default();
                    fields.extend((!value.is_null()).then(|| (key, old.with(value))));
                }
                fields.into()
            }
            (_, more) => more,
        }
    }

    fn with_spec(self, spec: Value) -> Value {
        self.with(json!({"spec": spec}))
    }

    fn annotated(self, key: &str, value: &str) -> Value {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("an object has a name")
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// The default policy, with the default waits: it removes nothing within a test.
pub fn policy() -> Value {
    object("AutoscalingPolicy", "default", json!({}))
}

/// The default policy, removing what it can within a second.
pub fn eager_policy() -> Value {
    policy().with_spec(json!({"scaleDown": {"unneededFor": "1s", "delayAfterScaleUp": "0s"}, "budgets": [{"nodes": "100%"}]}))
}

/// The policy, evicting a workload's last ready pod as it does any other.
pub fn allowing_downtime(policy: Value) -> Value {
    policy.with_spec(json!({"drain": {"surge": false, "blockOn": {"lastReplica": false}}}))
}

/// The HealthProbePolicy `default`. Its probes run five times a second, on nodes of any age.
pub fn health_policy(probes: &[Value]) -> Value {
    let quick = json!({"period": "200ms", "timeout": "2s", "startupGrace": "0s"});
    let probes: Vec<_> = probes.iter().map(|probe| quick.clone().with(probe.clone())).collect();
    object("HealthProbePolicy", "default", json!({"probes": probes}))
}

pub fn proxy_probe(port: u16) -> Value {
    json!({"name": "proxy", "component": "KubeProxy", "port": port})
}

/// A probe whose remediation is this action, without a wait.
pub fn remedied(probe: Value, action: &str) -> Value {
    probe.with(json!({"remediation": {"action": action, "after": "0s"}}))
}

/// Up to 10 simulated machines with 4 CPUs and 16Gi.
pub fn template(name: &str) -> Value {
    let node = json!({"allocatable": {"cpu": "4", "memory": "16Gi"}});
    object(
        "NodeGroupTemplate",
        name,
        json!({"provider": {"simulated": {"bootTime": "200ms"}}, "maxSize": 10, "expectedNode": node}),
    )
}

pub fn simulated(settings: Value) -> Value {
    json!({"provider": {"simulated": settings}})
}

/// A pod with no controller, which therefore keeps its node.
pub fn pod(name: &str, cpu: &str) -> Value {
    pod_with(name, json!({"requests": {"cpu": cpu}}))
}

pub fn pod_with(name: &str, resources: Value) -> Value {
    object("Pod", name, json!({"containers": [{"name": "main", "image": "none", "resources": resources}]}))
}

pub fn gpu_pod(name: &str) -> Value {
    pod_with(name, json!({"limits": {"nvidia.com/gpu": "1"}}))
}

/// A workload of the pod's name, whose pods are labelled `app=NAME`.
pub fn workload(kind: &str, pod: Value) -> Value {
    let name = name_of(&pod);
    let template = json!({"metadata": {"labels": {"app": name}, "annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]});
    object(kind, name, json!({"selector": {"matchLabels": {"app": name}}, "template": template}))
}

pub fn deployment(replicas: u32, pod: Value) -> Value {
    workload("Deployment", pod).with_spec(json!({"replicas": replicas}))
}

/// A Job of the pod's name, which fails for good if its pod is evicted.
pub fn job(pod: Value) -> Value {
    let template = json!({"spec": pod["spec"].clone().with(json!({"restartPolicy": "Never"}))});
    object("Job", name_of(&pod), json!({"backoffLimit": 0, "template": template}))
}

pub fn slow_to_stop(pod: Value, time: &str) -> Value {
    pod.annotated("simulated.tidegate.dev/stop-time", time)
        .with_spec(json!({"terminationGracePeriodSeconds": 10_800}))
}

pub fn slow_to_start(pod: Value, time: &str) -> Value {
    pod.annotated("simulated.tidegate.dev/start-time", time)
}

pub fn disruption_budget(app: &str, max_unavailable: u32) -> Value {
    object(
        "PodDisruptionBudget",
        app,
        json!({"selector": {"matchLabels": {"app": app}}, "maxUnavailable": max_unavailable}),
    )
}

pub const CHECK_CAPACITY: &str = "check-capacity.autoscaling.x-k8s.io";
pub const ATOMIC_SCALE_UP: &str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io";

/// A ProvisioningRequest for this many pods of the PodTemplate `job`.
pub fn provisioning_request(name: &str, class: &str, count: u32) -> Value {
    let pod_sets = json!([{"podTemplateRef": {"name": "job"}, "count": count}]);
    object("ProvisioningRequest", name, json!({"provisioningClassName": class, "podSets": pod_sets}))
        .with(json!({"metadata": {"namespace": "default"}}))
}

/// A CapacityBuffer for pods of the PodTemplate `spare`.
pub fn capacity_buffer(name: &str, spec: Value) -> Value {
    object("CapacityBuffer", name, json!({"podTemplateRef": {"name": "spare"}}).with(spec))
        .with(json!({"metadata": {"namespace": "default"}}))
}

/// The CRD of one of Cluster Autoscaler's kinds. The variable may name a file with its own; the default accepts any
/// object.
pub fn autoscaler_crd(kind: &str, version: &str, variable: &str) -> Value {
    if let Ok(path) = std::env::var(variable) {
        return serde_saphyr::from_str(&std::fs::read_to_string(path).expect("a file")).expect("YAML");
    }
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let plural = format!("{}s", kind.to_lowercase());
    let names = json!({"kind": kind, "plural": plural});
    let spec = json!({"group": "autoscaling.x-k8s.io", "scope": "Namespaced", "names": names, "versions": [version]});
    object("CustomResourceDefinition", &format!("{plural}.autoscaling.x-k8s.io"), spec)
}

pub fn pod_template(pod: Value) -> Value {
    let metadata = json!({"name": name_of(&pod), "namespace": "default"});
    json!({"kind": "PodTemplate", "metadata": metadata, "template": {"spec": pod["spec"]}})
}

pub fn consuming(pod: Value, request: &str) -> Value {
    pod.annotated("autoscaling.x-k8s.io/consume-provisioning-request", request)
}

pub fn taint(key: &str) -> Value {
    json!({"key": key, "effect": "NoSchedule"})
}

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const EBS: &str = "ebs.csi.aws.com";
/// The label that the EBS driver gives a node once it has started there.
pub const EBS_ZONE: &str = "topology.ebs.csi.aws.com/zone";

pub fn mounting(pod: Value, claims: &[&str]) -> Value {
    let volume =
        |(index, claim)| json!({"name": format!("v{index}"), "persistentVolumeClaim": {"claimName": claim}});
    pod.with_spec(json!({"volumes": claims.iter().enumerate().map(volume).collect::<Vec<_>>()}))
}

/// An unbound claim for 1Gi.
pub fn claim(name: &str, class: &str) -> Value {
    let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("PersistentVolumeClaim", name, spec).with(json!({"metadata": {"namespace": "default"}}))
}

/// A claim that is bound to the volume of its own name.
pub fn bound_claim(name: &str) -> Value {
    claim(name, "").with_spec(json!({"volumeName": name})).annotated("pv.kubernetes.io/bind-completed", "yes")
}

/// An EBS volume of 1Gi that any node can use.
pub fn volume(name: &str) -> Value {
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "csi": {"driver": EBS, "volumeHandle": name}});
    object("PersistentVolume", name, spec)
}

pub fn only_where(volume: Value, key: &str, value: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
    volume.with_spec(json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}))
}

/// A class of EBS volumes that are made once their pod has a node.
pub fn storage_class(name: &str) -> Value {
    json!({"kind": "StorageClass", "metadata": {"name": name}, "provisioner": EBS, "volumeBindingMode": "WaitForFirstConsumer"})
}

pub fn attach_limit(node: &str, count: u32) -> Value {
    object(
        "CSINode",
        node,
        json!({"drivers": [{"name": EBS, "nodeID": node, "allocatable": {"count": count}}]}),
    )
}

pub fn attachment(volume: &str, node: &str) -> Value {
    object(
        "VolumeAttachment",
        volume,
        json!({"attacher": EBS, "nodeName": node, "source": {"persistentVolumeName": volume}}),
    )
}

pub fn in_zone(template: Value, zone: &str) -> Value {
    template.with_spec(json!({"expectedNode": {"labels": {ZONE: zone}}}))
}

/// The part of a pod's spec that requires this kind of affinity to pods with these labels.
pub fn required(kind: &str, labels: &Value, key: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": labels}, "topologyKey": key});
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

/// The part of a pod's spec that spreads it evenly with pods that have these labels.
pub fn spread(labels: &Value, key: &str) -> Value {
    let rule = json!({"labelSelector": {"matchLabels": labels}, "topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"});
    json!({"topologySpreadConstraints": [rule]})
}
