//! The flags of `tidegate import`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use crate::cli::{
    import::{self, Sources},
    print, print_notes,
};

#[derive(Args)]
#[command(group = ArgGroup::new("source").args(["paths", "flags"]).required(true).multiple(true))]
pub(crate) struct Import {
    /// YAML or JSON: a file, a folder, or - for standard input. Repeat it for more
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR|-")]
    paths: Vec<PathBuf>,
    /// The region of the groups on AWS or Alibaba Cloud, if the Deployment does not say
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    /// The cluster's name in the tags of the groups that replace Karpenter's NodePools, if its Deployment does not say
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// The operator's namespace, for the ConfigMap with the bindings' access rules [default: tidegate]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// Cluster Autoscaler's flags, in place of its Deployment
    #[arg(last = true)]
    flags: Vec<String>,
}

impl Import {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let Self { paths, region, cluster_name, namespace, flags } = self;
        let import = import::Import::read(Sources { paths, flags, region, cluster_name, namespace })?;
        print_notes(&import.notes);
        print(&import.yaml()?)
    }
}
