//! Imports aws-load-balancer-controller's TargetGroupBindings.

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Import, Resource};
use crate::{
    api::{Access, TargetGroupBinding, TargetGroupBindingSpec},
    cli::files::Object,
};

/// Where the manual installs the operator.
const OPERATOR_NAMESPACE: &str = "tidegate";

/// The fields that mean the same in AWS's binding and in Tidegate's.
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
            objects.iter().filter(|it| it.kind == "TargetGroupBinding" && !it.is::<TargetGroupBinding>())
        {
            let what = format!("TargetGroupBinding {}", binding.key());
            if binding.group() != "elbv2.k8s.aws" {
                let version = binding.text("/apiVersion").unwrap_or_default();
                self.note(format!(
                    "{what} of {version} is not carried over: import reads those of elbv2.k8s.aws"
                ));
                continue;
            } else if is_generated(binding) {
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
            let mut metadata = json!({"name": binding.name()});
            if let Some(namespace) = binding.text("/metadata/namespace") {
                metadata["namespace"] = namespace.into();
            }
            self.add::<TargetGroupBinding>(metadata, spec.into());
        }
    }

    /// Adds the ConfigMap that allows the imported bindings. If the files hold that ConfigMap, its rules are kept.
    pub(super) fn access(&mut self, objects: &[Object], namespace: Option<String>) -> anyhow::Result<()> {
        let Some(first) = self.resources.iter().position(|it| it.kind == "TargetGroupBinding") else {
            return Ok(());
        };
        let namespace = namespace.unwrap_or_else(|| OPERATOR_NAMESPACE.into());
        let (name, key) = (Access::CONFIG_MAP, Access::KEY);
        let mut access = self.given_access(objects, &namespace)?;
        for binding in self.resources.iter().filter(|it| it.kind == "TargetGroupBinding") {
            let spec = TargetGroupBindingSpec::deserialize(&binding.spec)?;
            access.grant(binding.metadata["namespace"].as_str().unwrap_or("default"), &spec);
        }
        let map = Resource {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            metadata: json!({"name": name, "namespace": namespace}),
            spec: Value::Null,
            data: json!({key: serde_saphyr::to_string(&access)?}),
        };
        self.resources.insert(first, map);
        self.note(format!(
            "ConfigMap {namespace}/{name} grants what the bindings do today: review it. It replaces any of that name, so give that one with -f to keep its rules"
        ));
        Ok(())
    }

    /// The rules of the operator's ConfigMap, if it is among the objects. A ConfigMap without a namespace counts too.
    fn given_access(&mut self, objects: &[Object], namespace: &str) -> anyhow::Result<Access> {
        let mut access = Access::default();
        let is_named =
            |it: &&Object| it.name() == Access::CONFIG_MAP && it.kind.eq_ignore_ascii_case("ConfigMap");
        for object in objects.iter().filter(is_named) {
            let what = format!("{}: ConfigMap {}", object.file, Access::CONFIG_MAP);
            // Any team can give a ConfigMap of its own this name.
            if let Some(other) = object.text("/metadata/namespace").filter(|it| *it != namespace) {
                self.note(format!(
                    "{what} is in namespace {other}, so its rules are left out. If the operator runs there, add --namespace={other}"
                ));
                continue;
            }
            ensure!(object.kind == "ConfigMap", "{what}: kind: write ConfigMap");
            let contents = json!({"data": object.value["data"], "binaryData": object.value["binaryData"]});
            let map = ConfigMap::deserialize(contents).with_context(|| what.clone())?;
            access.extend(Access::of(&map).map_err(|error| anyhow!("{}: {error}", object.file))?);
        }
        Ok(access)
    }
}
