//! The CustomResourceDefinitions, generated from the types in [`api`](crate::api).

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::api::{AutoscalingPolicy, HealthProbePolicy, NodeGroupTemplate, TargetGroupBinding};

/// Each CRD as a YAML document.
pub fn crds() -> anyhow::Result<Vec<String>> {
    Ok(vec![
        manifest::<AutoscalingPolicy>()?,
        manifest::<NodeGroupTemplate>()?,
        manifest::<TargetGroupBinding>()?,
        manifest::<HealthProbePolicy>()?,
    ])
}

fn manifest<K: CustomResourceExt>() -> anyhow::Result<String> {
    let mut crd = serde_json::to_value(K::crd())?;
    let version = &mut crd["spec"]["versions"][0];
    if let Some(columns) = version["additionalPrinterColumns"].as_array_mut() {
        columns.extend(common_columns());
    }
    let schema = &mut version["schema"]["openAPIV3Schema"];
    tidy(schema);
    crate::api::patterns::explain_patterns(&mut schema["properties"]["spec"]);
    // Without this default, Flux and Helm count a resource as healthy before any operator has seen it.
    schema["properties"]["status"]["default"] = json!({"observedGeneration": -1});
    if schema["properties"]["spec"].get("required").is_none() {
        schema["properties"]["spec"]["default"] = json!({});
    }
    Ok(format!("---\n{}", serde_saphyr::to_string(&crd)?))
}

fn common_columns() -> [Value; 3] {
    let ready = |field| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    [
        json!({"name": "Ready", "type": "string", "jsonPath": ready("status")}),
        json!({"name": "Status", "type": "string", "jsonPath": ready("message")}),
        json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}),
    ]
}

/// Turns what schemars derives into what the API server expects, at every depth.
fn tidy(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    // A null then counts as unset, which is what `key:` with no value means in YAML.
    fields.remove("nullable");
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    // The API server does not enforce these formats, so it would admit numbers that we cannot read.
    if fields.get("format").is_some_and(|format| format == "uint32" || format == "uint16") {
        fields.insert("format".into(), "int64".into());
        fields.entry("maximum").or_insert(u32::MAX.into());
    }
    if fields.get("format").is_some_and(|format| format == "int32") {
        fields.extend([("minimum".into(), i32::MIN.into()), ("maximum".into(), i32::MAX.into())]);
    }
    for bound in ["minimum", "maximum"] {
        if let Some(number) = fields.get(bound).and_then(Value::as_f64).filter(|n| n.fract() == 0.0) {
            fields.insert(bound.into(), (number as i64).into());
        }
    }
    for (keyword, nested) in fields {
        match (keyword.as_str(), nested) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(tidy),
            ("items" | "additionalProperties", nested) => tidy(nested),
            _ => {}
        }
    }
}
