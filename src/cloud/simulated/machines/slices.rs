//! Plays a node's DRA drivers, which publish its devices in ResourceSlices.

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{api::NodeDevices, model::decode::devices::ResourceSliceObject};

/// Writes one slice for each entry. The entries of one driver make one pool, which has the node's name.
pub(super) async fn publish(
    client: &Client,
    node: &str,
    owners: &Value,
    entries: &[NodeDevices],
    params: &PatchParams,
) -> kube::Result<()> {
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<ResourceSliceObject>(&()));
    for (number, entry) in entries.iter().enumerate() {
        let name = format!("{node}-{number}");
        let capacity: Value = entry.capacity.iter().map(|(name, it)| (name, json!({"value": it}))).collect();
        let device = |index| json!({"name": format!("device-{number}-{index}"), "attributes": entry.attributes, "capacity": capacity});
        let slices = entries.iter().filter(|it| it.driver == entry.driver).count();
        let slice = json!({
            "apiVersion": "resource.k8s.io/v1",
            "kind": "ResourceSlice",
            "metadata": {"name": name, "ownerReferences": owners},
            "spec": {
                "driver": entry.driver,
                "nodeName": node,
                "pool": {"name": node, "generation": 1, "resourceSliceCount": slices},
                "devices": (0..entry.count).map(device).collect::<Vec<_>>(),
            },
        });
        api.patch(&name, params, &Patch::Apply(slice)).await?;
    }
    Ok(())
}
