use serde_json::Value;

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

/// garde names fields as Rust does, and users know them as the API does.
fn camel_case(path: &str) -> String {
    let mut words = path.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    let joined = words.fold(first, |mut joined, word| {
        let mut letters = word.chars();
        joined.extend(letters.next().map(|initial| initial.to_ascii_uppercase()).into_iter().chain(letters));
        joined
    });
    joined.replace("clusterApi", "clusterAPI")
}
