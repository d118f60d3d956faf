//! Starts a real control plane on loopback for one test.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    process::Stdio,
    sync::atomic::{AtomicU16, Ordering},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    process::Command,
    sync::{RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use super::{Api, Process, eventually, name_of};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/control-plane");

/// A test that takes both cores runs alone.
static MACHINE: RwLock<()> = RwLock::const_new(());

pub struct Options {
    pub address: &'static str,
    pub scheduler_qps: u32,
    pub cluster_api_version: &'static str,
    pub alone: bool,
    /// The API server's `--feature-gates`.
    pub feature_gates: &'static str,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            address: "127.0.0.1",
            scheduler_qps: 50,
            cluster_api_version: "v1beta2",
            alone: false,
            feature_gates: "",
        }
    }
}

/// A control plane with Tidegate's CRDs, and the simulated machines in a process of their own.
pub struct Cluster {
    api: Api,
    machines: Option<Process>,
    plane: ControlPlane,
    _share: Share,
}

type Share = (Option<RwLockReadGuard<'static, ()>>, Option<RwLockWriteGuard<'static, ()>>);

struct ControlPlane(TempDir);

impl Drop for ControlPlane {
    fn drop(&mut self) {
        _ = std::process::Command::new(SCRIPT).arg("stop").arg(self.0.path()).status();
    }
}

impl ControlPlane {
    async fn run(&self, command: &str, variables: &[(&str, String)]) {
        let mut script = Command::new(SCRIPT);
        let status = script
            .arg(command)
            .arg(self.0.path())
            .envs(variables.to_vec())
            .stdin(Stdio::null())
            .status()
            .await;
        assert!(
            status.is_ok_and(|status| status.success()),
            "control-plane {command} failed: run the tests with e2e/test"
        );
    }
}

/// A port below the kernel's ephemeral range, in a block that other test runs are unlikely to use.
pub fn next_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    10_000 + (std::process::id() % 16) as u16 * 600 + NEXT.fetch_add(1, Ordering::Relaxed) % 200 * 3
}

impl Cluster {
    pub async fn start() -> Self {
        Self::start_with(Options::default()).await
    }

    pub async fn start_with(options: Options) -> Self {
        let share = if options.alone {
            (None, Some(MACHINE.write().await))
        } else {
            (Some(MACHINE.read().await), None)
        };
        Self::start_sharing(options, share).await
    }

    /// Takes a share of the machine, for a test that starts its cluster in another process.
    pub async fn share() -> impl Drop {
        MACHINE.read().await
    }

    /// A second cluster for the same test.
    pub async fn start_another(&self) -> Self {
        Self::start_sharing(Options::default(), (None, None)).await
    }

    async fn start_sharing(options: Options, share: Share) -> Self {
        let plane = ControlPlane(TempDir::new().expect("a temporary folder"));
        let variables = [
            ("ADDRESS", options.address.into()),
            ("PORT", next_port().to_string()),
            ("FEATURE_GATES", options.feature_gates.into()),
            ("SCHEDULER_QPS", options.scheduler_qps.to_string()),
        ];
        plane.run("start", &variables).await;
        let api = Api {
            cluster_api_version: options.cluster_api_version,
            ..Api::connect(&plane.0.path().join("kubeconfig")).await
        };
        let mut cluster = Self { api, machines: None, plane, _share: share };
        for manifest in tidegate::cli::manifests::crds().expect("the CRDs") {
            cluster.install(serde_saphyr::from_str(&manifest).expect("YAML")).await;
        }
        cluster.admit_operator().await;
        cluster.start_machines();
        cluster
    }

    /// Applies a CRD, and waits until it is served.
    pub async fn install(&self, crd: Value) {
        let kind = crd["spec"]["names"]["kind"].as_str().expect("a kind").to_owned();
        let applied = self.apply(crd).await;
        eventually(&format!("{} is served", name_of(&applied)), async || self.try_list(&kind).await.is_ok())
            .await;
    }

    pub fn dir(&self) -> &Path {
        self.plane.0.path()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.dir().join("kubeconfig")
    }

    /// Runs kubectl, and returns its output or its error.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = std::process::Command::new("kubectl");
        command.env("KUBECONFIG", self.kubeconfig()).arg("--cache-dir").arg(self.dir());
        let output = command.args(arguments).output().expect("kubectl runs");
        let text = |bytes| String::from_utf8(bytes).expect("text");
        if output.status.success() {
            Ok(text(output.stdout))
        } else {
            Err(text(output.stderr) + &text(output.stdout))
        }
    }

    /// A kubeconfig for a user who has only these RBAC rules.
    pub async fn kubeconfig_allowing(&self, rules: Value) -> PathBuf {
        let name = json!({"name": "limited"});
        self.apply(json!({"kind": "ClusterRole", "metadata": name, "rules": rules})).await;
        let (role, user) =
            (json!({"kind": "ClusterRole", "name": "limited"}), json!({"kind": "User", "name": "limited"}));
        self.apply(
            json!({"kind": "ClusterRoleBinding", "metadata": name, "roleRef": role, "subjects": [user]}),
        )
        .await;
        let (path, admin) =
            (self.dir().join("limited"), std::fs::read_to_string(self.kubeconfig()).expect("it is readable"));
        std::fs::write(&path, admin.replace("user: {token", "user: {as: limited, token"))
            .expect("it is written");
        path
    }

    /// The operator, without leader election.
    pub fn operator(&self) -> Process {
        Process::operator(&self.operator_kubeconfig(), false)
    }

    pub fn start_machines(&mut self) -> &Process {
        self.machines.insert(Process::start(&self.kubeconfig(), &["machines", "--heartbeat", "10m"]))
    }

    /// Stops the simulated cloud from launching or ending anything more.
    pub fn stop_machines(&mut self) {
        self.machines = None;
    }

    /// Leaves nothing running that would change an object.
    pub async fn stop_controllers(&mut self) {
        self.stop_machines();
        self.plane.run("only-api", &[]).await;
    }

    pub async fn kill_api_server(&self) {
        self.plane.run("kill-api", &[]).await;
    }

    /// Returns once the API server is ready.
    pub async fn start_api_server(&self) {
        self.plane.run("start-api", &[]).await;
    }
}

impl Deref for Cluster {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
