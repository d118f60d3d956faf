//! Parses a Go program's command line, from a workload or as typed.

use std::collections::BTreeMap;

use serde_json::Value;
use shlex::Shlex;

use super::file_name;
use crate::cli::files::Object;

/// Each flag is taken out as it is understood, so that the unknown ones can be listed.
#[derive(Default)]
pub(super) struct Flags {
    values: BTreeMap<String, Vec<String>>,
    /// The names that the container's program may have: those of its image and of the words that are no flags.
    programs: Vec<String>,
    /// The container's environment variables that have literal values.
    pub environment: BTreeMap<String, String>,
    /// The names of the variables whose values come from elsewhere, such as a Secret.
    pub referenced: Vec<String>,
    /// The pod's spec and the container, which are null for flags that were typed.
    pub pod: Value,
    pub container: Value,
    /// The workload's namespace, if the file gives one.
    pub namespace: Option<String>,
}

impl Flags {
    /// The flags of each container that runs this program, without duplicates.
    pub(super) fn find(objects: &[Object], program: &str) -> Vec<Self> {
        Self::find_by(objects, |_, flags| flags.programs.iter().any(|name| name == program))
    }

    /// The flags of each container that `accepts` chooses, without duplicates.
    pub(super) fn find_by(objects: &[Object], accepts: impl Fn(&Value, &Self) -> bool) -> Vec<Self> {
        let mut found = Vec::<Self>::new();
        let kinds = ["Deployment", "DaemonSet", "StatefulSet", "Pod"];
        let mut workloads = Vec::from_iter(objects.iter().filter(|it| kinds.contains(&&*it.kind)));
        // A workload says more than its pods, so it must be found first.
        workloads.sort_by_key(|it| it.kind == "Pod");
        for object in workloads {
            let pod = object.value.pointer("/spec/template/spec").unwrap_or(&object.value["spec"]);
            for container in list(&pod["containers"]) {
                let flags = Self::of(container);
                if !accepts(container, &flags) {
                    continue;
                }
                let namespace = object.text("/metadata/namespace").map(Into::into);
                let flags = Self { pod: pod.clone(), container: container.clone(), namespace, ..flags };
                if !found.iter().any(|known| known.is_same(&flags, object.kind == "Pod")) {
                    found.push(flags);
                }
            }
        }
        found
    }

    /// A workload and its pods are one installation. Two that share their flags differ in their namespace, their nodes
    /// or their ConfigMaps.
    fn is_same(&self, other: &Self, is_pod: bool) -> bool {
        let same = |field: &str| self.pod[field] == other.pod[field];
        let same_volumes = |field: &str| {
            let [own, others] =
                [self, other].map(|it| list(&it.pod["volumes"]).filter_map(|it| it.pointer(field)));
            own.eq(others)
        };
        let namespaces = self.namespace.as_ref().zip(other.namespace.as_ref());
        self.values == other.values
            && namespaces.is_none_or(|(own, others)| own == others)
            && same("nodeSelector")
            && same_volumes("/configMap/name")
            // Kubernetes pins a DaemonSet's pod to its node by an affinity, and gives every pod a projected volume.
            && (is_pod || (same("affinity") && same_volumes("/projected/sources")))
    }

    fn of(container: &Value) -> Self {
        let variable = |it: &Value| Some((it["name"].as_str()?.to_owned(), it["value"].as_str()?.to_owned()));
        let environment: BTreeMap<_, _> = list(&container["env"]).filter_map(variable).collect();
        let expand = |word: &str| {
            environment
                .iter()
                .fold(word.to_owned(), |word, (name, value)| word.replace(&format!("$({name})"), value))
        };
        let words: Vec<_> = list(&container["command"])
            .chain(list(&container["args"]))
            .filter_map(Value::as_str)
            .map(expand)
            .collect();
        let words = script_words(&words).unwrap_or(words);
        let image = container["image"].as_str().and_then(|image| image.split('@').next());
        let names = words.iter().map(String::as_str).filter(|word| !word.starts_with('-')).chain(image);
        let programs = names.filter_map(|name| file_name(name).split(':').next()).map(String::from).collect();
        let referenced = list(&container["env"]).filter(|it| it["valueFrom"].is_object());
        let referenced = referenced.filter_map(|it| it["name"].as_str()).map(String::from).collect();
        Self { programs, environment, referenced, ..Self::parse(words) }
    }

    pub(super) fn parse(words: Vec<String>) -> Self {
        let mut flags = Self::default();
        let mut words = words.iter().map(|word| word.trim()).peekable();
        while let Some(word) = words.next() {
            let flag = word.trim_start_matches('-');
            if flag.len() < word.len() && !flag.is_empty() {
                let (name, value) = flag
                    .split_once('=')
                    .unwrap_or_else(|| (flag, words.next_if(|next| !is_flag(next)).unwrap_or("true")));
                flags.values.entry(name.replace('_', "-")).or_default().push(value.into());
            }
        }
        flags
    }

    /// Every value of a flag that may be repeated.
    pub(crate) fn take_all(&mut self, name: &str) -> Vec<String> {
        self.values.remove(name).unwrap_or_default()
    }

    /// If a flag is repeated, its last value counts.
    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.take_all(name).pop()
    }

    /// The names of the flags that were not taken. Their values are left out, since one may be a secret.
    pub(super) fn rest(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }
}

/// The words of the script in a command such as `sh -ec SCRIPT`.
fn script_words(command: &[String]) -> Option<Vec<String>> {
    let shell = command.iter().position(|word| !word.starts_with('-') && word.ends_with("sh"))?;
    let is_script_option =
        |word: &str| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
    let script = command[shell..].iter().skip_while(|word| !is_script_option(word)).nth(1)?;
    // The lexer would take a line continuation for an empty word.
    let script = script.replace("\\\n", "");
    Some(Shlex::new(&script).map(|word| word.trim_end_matches(';').into()).collect())
}

/// A negative number is a value.
fn is_flag(word: &str) -> bool {
    word.starts_with('-') && word.parse::<f64>().is_err()
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
