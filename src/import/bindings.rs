//! aws-load-balancer-controller's TargetGroupBindings.

use serde_json::{Map, json};

use super::Import;
use crate::{api::TargetGroupBinding, files::Object};

/// The fields that mean the same in both.
const SHARED: [&str; 12] = [
    "serviceRef",
    "targetGroupARN",
    "targetGroupName",
    "targetType",
    "ipAddressType",
    "targetGroupProtocol",
    "vpcID",
    "nodeSelector",
    "networking",
    "multiClusterTargetGroup",
    "iamRoleArnToAssume",
    "assumeRoleExternalId",
];

/// AWS's controller labels what it makes for an Ingress, a Service or a Gateway, such as with `ingress.k8s.aws/stack-name`.
fn is_generated(binding: &Object) -> bool {
    let labels = binding.value["metadata"]["labels"].as_object().into_iter().flatten();
    labels
        .filter_map(|(key, _)| key.split_once('/'))
        .any(|(domain, name)| domain.contains(".k8s.aws") && name.starts_with("stack"))
}

impl Import {
    pub(super) fn bindings(&mut self, objects: &[Object]) {
        for binding in
            objects.iter().filter(|it| it.kind == "TargetGroupBinding" && it.group() == "elbv2.k8s.aws")
        {
            let what = format!("TargetGroupBinding {}", binding.key());
            if is_generated(binding) {
                self.note(format!("{what} is left to AWS's controller, which made it"));
                continue;
            }
            let mut spec = Map::from_iter([("deletionPolicy".into(), "Keep".into())]);
            for (field, value) in
                binding.value["spec"].as_object().into_iter().flatten().filter(|(_, value)| *value != "")
            {
                if SHARED.contains(&field.as_str()) {
                    spec.insert(field.clone(), value.clone());
                } else {
                    self.note(format!("{what}: spec.{field} is not carried over"));
                }
            }
            if spec.contains_key("iamRoleArnToAssume") {
                self.note(format!(
                    "{what}: an administrator must allow its role in the ConfigMap tidegate-access"
                ));
            }
            let mut metadata = json!({"name": binding.name()});
            if let Some(namespace) = binding.text("/metadata/namespace") {
                metadata["namespace"] = namespace.into();
            }
            self.add::<TargetGroupBinding>(metadata, spec.into());
        }
    }
}
