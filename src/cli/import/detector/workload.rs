//! What node-problem-detector's pod says: which monitors it loads, on which nodes, and what its scripts can use.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::monitors;
use crate::cli::{
    files::Object,
    import::{
        config_files, file_name,
        flags::{Flags, list},
    },
};

const SEPARATORS: [char; 2] = ['/', '\\'];
const REQUIRED_TERMS: &str =
    "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

pub(super) fn monitor_paths(detector: &mut Flags) -> Vec<String> {
    let names = detector.rest().filter(|flag| flag.starts_with("config.") || flag.ends_with("-monitors"));
    let lists: Vec<_> =
        Vec::from_iter(names.map(String::from)).iter().flat_map(|name| detector.take_all(name)).collect();
    lists.iter().flat_map(|list| list.split(',')).filter(|path| !path.is_empty()).map(String::from).collect()
}

/// Whether the path is where the detector's image keeps its own monitors, and no volume hides them.
pub(super) fn is_in_image(path: &str, detector: &Flags) -> bool {
    path.rsplit(SEPARATORS).nth(1) == Some("config") && volume_at(path, detector).is_none()
}

/// The monitor that the detector reads at this path, if the input has it. Monitors in different ConfigMaps, and in the
/// image, may share a file name, so the pod's mounts decide.
pub(super) fn monitor_at(path: &str, detector: &Flags, objects: &[Object]) -> Option<Value> {
    let mounted = volume_at(path, detector).map(|(volume, file)| keys_of(volume, file));
    let is_named = |map: &Object, key: &str| {
        let Some(mounted) = &mounted else { return key == file_name(path) && !is_in_image(path, detector) };
        let namespaces = map.text("/metadata/namespace").zip(detector.namespace.as_deref());
        mounted.contains(&(map.name(), key)) && namespaces.is_none_or(|(one, other)| one == other)
    };
    // A monitor's own file has no ConfigMap's name. The one whose path ends most like this path stands for it.
    let likeness =
        |key: &str| key.rsplit(SEPARATORS).zip(path.rsplit(SEPARATORS)).take_while(|(a, b)| a == b).count();
    let is_given = |map: &Object, key: &str| map.name().is_empty() && likeness(key) > 0;
    let files = config_files(objects).filter(|(map, key, _)| is_named(map, key) || is_given(map, key));
    let found = files.filter_map(|(_, key, text)| Some((likeness(key), monitors::parse(text)?)));
    found.min_by_key(|(likeness, _)| Reverse(*likeness)).map(|(_, monitor)| monitor)
}

/// The volume that is mounted over this path, and the path within it.
fn volume_at<'a>(path: &'a str, detector: &'a Flags) -> Option<(&'a Value, &'a str)> {
    let in_volume = |mount: &'a Value| {
        let rest = path.strip_prefix(mount["mountPath"].as_str()?.trim_end_matches('/'))?;
        let file = if rest.is_empty() {
            Some(mount["subPath"].as_str().unwrap_or_default())
        } else {
            rest.strip_prefix('/')
        };
        Some((rest.len(), &mount["name"], file?))
    };
    let (_, name, file) =
        list(&detector.container["volumeMounts"]).filter_map(in_volume).min_by_key(|it| it.0)?;
    Some((list(&detector.pod["volumes"]).find(|volume| volume["name"] == *name)?, file))
}

/// Each ConfigMap of the volume, with its key that would be this file.
fn keys_of<'a>(volume: &'a Value, file: &'a str) -> Vec<(&'a str, &'a str)> {
    let key_in = |source: &'a Value| {
        let map = &source["configMap"];
        let key = list(&map["items"]).find(|item| item["path"] == file).and_then(|item| item["key"].as_str());
        Some((map["name"].as_str()?, key.unwrap_or(file)))
    };
    list(&volume["projected"]["sources"]).chain([volume]).filter_map(key_in).collect()
}

/// The nodes that the pod runs on, as a label selector. The flag is false if its affinity cannot be written as one.
pub(super) fn node_selector(pod: &Value) -> (Value, bool) {
    let mut selector = json!({});
    if let Some(labels) = pod.get("nodeSelector").filter(|it| it.as_object().is_some_and(|it| !it.is_empty()))
    {
        selector["matchLabels"] = labels.clone();
    }
    let is_of_labels = |term: &Value| {
        list(&term["matchFields"]).next().is_none()
            && list(&term["matchExpressions"]).all(|it| it["operator"] != "Gt" && it["operator"] != "Lt")
    };
    match pod.pointer(REQUIRED_TERMS).and_then(Value::as_array).map(Vec::as_slice) {
        None => (selector, true),
        Some([term]) if is_of_labels(term) => {
            selector["matchExpressions"] = list(&term["matchExpressions"]).cloned().collect();
            (selector, true)
        }
        Some(_) => (selector, false),
    }
}

/// What the pod gives its scripts and the agent does not, each with the chart's value that adds it.
pub(super) fn script_needs(detector: &Flags) -> Vec<String> {
    let variables =
        detector.environment.keys().chain(&detector.referenced).filter(|name| *name != "NODE_NAME");
    let paths = list(&detector.pod["volumes"]).filter_map(|volume| volume["hostPath"]["path"].as_str());
    let mut needs = Vec::from_iter(variables.map(|name| format!("the variable {name} (agent.env)")));
    needs.extend(paths.map(|path| format!("the node's {path} (agent.volumes)")));
    needs.extend((detector.pod["hostPID"] == true).then(|| "the node's processes (agent.hostPID)".into()));
    let is_privileged = detector.container["securityContext"]["privileged"] == true;
    needs.extend(is_privileged.then(|| "privileges (agent.kernelLog)".into()));
    needs
}
