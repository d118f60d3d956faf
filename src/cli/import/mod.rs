//! Turns the settings of Cluster Autoscaler, Karpenter, aws-load-balancer-controller and node-problem-detector into
//! our resources.

mod autoscaler;
mod bindings;
pub(super) mod command;
mod detector;
mod flags;
mod groups;
mod karpenter;
mod priorities;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::ensure;
use kube::CustomResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use self::{flags::Flags, karpenter::Location};
use crate::{
    api::{Managed, parse_strictly},
    cli::files::{self, Object},
};

pub(super) struct Sources {
    /// Files, folders, or `-` for standard input.
    pub paths: Vec<PathBuf>,
    /// Cluster Autoscaler's flags. They replace those of any Deployment in the files.
    pub flags: Vec<String>,
    pub region: Option<String>,
    pub cluster_name: Option<String>,
    /// The operator's namespace.
    pub namespace: Option<String>,
}

/// The imported resources. They are in DryRun, and change nothing until they are made Active.
#[derive(Default)]
pub(super) struct Import {
    resources: Vec<Resource>,
    /// What was not carried over, or not exactly.
    pub notes: Vec<String>,
    /// The kinds of all the objects that were given.
    kinds: BTreeSet<String>,
    /// The paths of node-problem-detector's scripts, by their file names.
    script_paths: BTreeMap<String, Vec<String>>,
}

/// The fields are printed in this order, which is how people write them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Resource {
    api_version: String,
    kind: String,
    metadata: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    spec: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    data: Value,
}

impl Import {
    pub(super) fn read(sources: Sources) -> anyhow::Result<Self> {
        let Sources { paths, flags, region, cluster_name, namespace } = sources;
        let objects = files::read_with(&paths, detector::adapt)?;
        let mut import =
            Self { kinds: objects.iter().map(|it| it.kind.clone()).collect(), ..Self::default() };
        let mut autoscalers = Flags::find(&objects, "cluster-autoscaler");
        if !flags.is_empty() {
            autoscalers = vec![Flags::parse(flags)];
        }
        ensure!(
            autoscalers.len() < 2,
            "there are {} Cluster Autoscalers: give one at a time",
            autoscalers.len()
        );
        if let Some(flags) = autoscalers.pop() {
            import.autoscaler(flags, region.clone(), &objects)?;
        }
        import.karpenter(&objects, Location { region, cluster_name });
        import.bindings(&objects);
        import.access(&objects, namespace)?;
        import.detector(&objects);
        if !Flags::find(&objects, "aws-node-termination-handler").is_empty() {
            import.note("aws-node-termination-handler's settings are not carried over: once it has stopped, name its queue in the templates' provider.aws.interruptions.queue");
        }
        Ok(import)
    }

    /// The resources. Having none is an error, so that a script does not go on to apply an empty file.
    pub(super) fn yaml(&self) -> anyhow::Result<String> {
        ensure!(!self.resources.is_empty(), "there is nothing to import: {}", self.why_empty());
        self.resources
            .iter()
            .map(|resource| Ok(format!("---\n{}", serde_saphyr::to_string(resource)?)))
            .collect()
    }

    fn why_empty(&self) -> String {
        if !self.notes.is_empty() {
            return "the notes above say why".into();
        }
        let kinds = Vec::from_iter(self.kinds.iter().map(String::as_str)).join(", ");
        format!(
            "the input holds {}. Give Cluster Autoscaler's Deployment or flags, Karpenter's NodePools, AWS's TargetGroupBindings, or node-problem-detector's DaemonSet or ConfigMap",
            if kinds.is_empty() { "no object".into() } else { format!("only other objects ({kinds})") }
        )
    }

    fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Adds a resource in DryRun, unless the API server would refuse it. Returns whether it was added.
    fn add<K: Managed + CustomResourceExt>(&mut self, metadata: Value, mut spec: Value) -> bool {
        spec["mode"] = "DryRun".into();
        let resource = Resource {
            api_version: K::api_version(&()).into(),
            kind: K::kind(&()).into(),
            metadata,
            spec,
            data: Value::Null,
        };
        if let Err(problem) = parse_strictly::<K>(json!(resource)) {
            self.note(format!("{} {} is left out: {problem}", resource.kind, resource.metadata["name"]));
            return false;
        }
        self.resources.push(resource);
        true
    }
}

/// Each key of each ConfigMap, with its text.
fn config_files(objects: &[Object]) -> impl Iterator<Item = (&Object, &str, &str)> {
    objects.iter().filter(|object| object.kind == "ConfigMap").flat_map(|map| {
        let data = map.value["data"].as_object().into_iter().flatten();
        data.filter_map(move |(key, text)| Some((map, key.as_str(), text.as_str()?)))
    })
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
