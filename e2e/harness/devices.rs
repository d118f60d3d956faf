//! Small objects of `resource.k8s.io` for tests to build on.

use serde_json::{Value, json};

use super::manifests::{With, object, template};

pub const GPU_DRIVER: &str = "gpu.example.com";

pub fn selectors(expressions: &[&str]) -> Value {
    expressions.iter().map(|it| json!({"cel": {"expression": it}})).collect()
}

/// The class of all devices of the driver `NAME.example.com`.
pub fn device_class(name: &str) -> Value {
    let selectors = selectors(&[&format!("device.driver == '{name}.example.com'")]);
    object("DeviceClass", name, json!({"selectors": selectors}))
}

/// A claim's `devices`, with one request for the class `gpu` and these further fields.
pub fn gpus(fields: Value) -> Value {
    json!({"requests": [{"name": "gpu", "exactly": json!({"deviceClassName": "gpu"}).with(fields)}]})
}

pub fn claim_template(name: &str, devices: Value) -> Value {
    object("ResourceClaimTemplate", name, json!({"spec": {"devices": devices}}))
        .with(json!({"metadata": {"namespace": "default"}}))
}

pub fn resource_claim(name: &str, devices: Value) -> Value {
    object("ResourceClaim", name, json!({"devices": devices}))
        .with(json!({"metadata": {"namespace": "default"}}))
}

/// Makes a claim the one that was made for the entry `entry` of a pod.
pub fn made_for(claim: Value, pod: &str, uid: &str, entry: &str) -> Value {
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "uid": uid, "controller": true});
    claim
        .with(json!({"metadata": {"ownerReferences": [owner]}}))
        .annotated("resource.kubernetes.io/pod-claim-name", entry)
}

/// The pod, with a claim of its own from a template.
pub fn claiming(pod: Value, template: &str) -> Value {
    pod.with_spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}))
}

pub fn sharing(pod: Value, claim: &str) -> Value {
    pod.with_spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}))
}

/// A node's whole pool of GPUs, which are named `gpu-0` and so on and have these fields.
pub fn gpu_slice(node: &str, count: usize, fields: Value) -> Value {
    let devices: Vec<_> =
        (0..count).map(|index| json!({"name": format!("gpu-{index}")}).with(fields.clone())).collect();
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    object(
        "ResourceSlice",
        node,
        json!({"driver": GPU_DRIVER, "nodeName": node, "pool": pool, "devices": devices}),
    )
}

/// Like [`template`], at three times the price of others, and with this many GPUs of the model `a100`.
pub fn gpu_template(name: &str, count: usize) -> Value {
    let devices = json!({"driver": GPU_DRIVER, "count": count, "attributes": {"model": {"string": "a100"}}, "capacity": {"memory": "40Gi"}});
    template(name).with_spec(json!({"hourlyPrice": 3, "expectedNode": {"devices": [devices]}}))
}
