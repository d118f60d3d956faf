//! Parses and validates a resource, with errors that name the field at fault.

use std::{any::TypeId, collections::BTreeMap, sync::Arc};

use kube::{CustomResourceExt, api::ObjectMeta};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Managed;

/// Reads and validates a resource. The error names the field.
pub fn parse<K: Managed>(value: Value) -> Result<K, String> {
    let resource: K = serde_path_to_error::deserialize(value).map_err(|error| error.to_string())?;
    resource.validate().map_err(|report| {
        let problems: Vec<_> = report
            .iter()
            .map(|(path, error)| format!("spec.{}: {error}", camel_case(&path.to_string())))
            .collect();
        problems.join("; ")
    })?;
    Ok(resource)
}

/// Like [`parse`], for a manifest that no API server has validated. A field that the CRD lacks is an error, and the
/// status is ignored.
pub fn parse_strictly<K: Managed + CustomResourceExt>(mut value: Value) -> Result<K, String> {
    if let Some(fields) = value.as_object_mut() {
        fields.remove("status");
        fields.entry("spec").or_insert(json!({}));
    }
    let resource: K = unknown_field(&value, &schema::<K>(), "").map_or_else(|| parse(value), Err)?;
    resource.validate_new().map(|()| resource)
}

/// The schema of a whole manifest. Deriving one takes milliseconds, so each is kept.
fn schema<K: CustomResourceExt + 'static>() -> Arc<Value> {
    static SCHEMAS: Mutex<BTreeMap<TypeId, Arc<Value>>> = Mutex::new(BTreeMap::new());
    let derive = || {
        let mut schema = json!(K::crd().spec.versions[0].schema)["openAPIV3Schema"].take();
        ["apiVersion", "kind"].into_iter().for_each(|field| schema["properties"][field] = json!({}));
        schema["properties"]["metadata"] = schemars::schema_for!(ObjectMeta).into();
        Arc::new(schema)
    };
    SCHEMAS.lock().entry(TypeId::of::<K>()).or_insert_with(derive).clone()
}

fn unknown_field(value: &Value, schema: &Value, path: &str) -> Option<String> {
    if let Value::Array(items) = value {
        let mut items = items.iter().enumerate();
        return items
            .find_map(|(index, item)| unknown_field(item, &schema["items"], &format!("{path}[{index}]")));
    }
    let known = schema["properties"].as_object()?;
    value.as_object()?.iter().find_map(|(name, value)| {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        if let Some(schema) = known.get(name) {
            return unknown_field(value, schema, &path);
        }
        let distance = |other: &&String| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
        Some(match known.keys().min_by_key(distance).filter(|nearest| distance(nearest) <= 2) {
            Some(nearest) => format!("{path}: there is no such field: did you mean {nearest}?"),
            None => format!(
                "{path}: there is no such field: use one of {}",
                Vec::from_iter(known.keys().cloned()).join(", ")
            ),
        })
    })
}

/// Converts a path of Rust field names, as garde reports it, to the names that users see in the API.
fn camel_case(path: &str) -> String {
    let mut words = path.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    let joined = words.fold(first, |mut joined, word| {
        let mut letters = word.chars();
        joined.extend(letters.next().map(|initial| initial.to_ascii_uppercase()).into_iter().chain(letters));
        joined
    });
    let initials = [
        ("clusterApi", "clusterAPI"),
        ("GroupArn", "GroupARN"),
        ("vpcId", "vpcID"),
        ("groupId", "groupID"),
        ("GroupId", "GroupID"),
        ("externalGrpc", "externalGRPC"),
        ("r#", ""),
    ];
    initials.iter().fold(joined, |joined, (ours, theirs)| joined.replace(ours, theirs))
}
