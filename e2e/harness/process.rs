//! Runs the built `tidegate` program, with every cloud endpoint on loopback.

use std::{
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
};

use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{found, next_port};

const NOWHERE: &str = "http://127.0.0.1:1";
const RUN: [&str; 4] = ["run", "--listen", "127.0.0.1:0", "--simulated-machines=external"];

/// A `tidegate` process. Dropping it is `kill -9`, and a failing test prints its log.
pub struct Process {
    child: Mutex<Child>,
    log: NamedTempFile,
}

impl Process {
    pub fn start(kubeconfig: &Path, arguments: &[&str]) -> Self {
        Self::start_program(env!("CARGO_BIN_EXE_tidegate"), kubeconfig, arguments)
    }

    pub fn start_program(program: &str, kubeconfig: &Path, arguments: &[&str]) -> Self {
        Self::start_with_aws(program, kubeconfig, arguments, NOWHERE)
    }

    pub fn start_with_aws(program: &str, kubeconfig: &Path, arguments: &[&str], aws_url: &str) -> Self {
        Self::start_with_clouds(program, kubeconfig, arguments, [aws_url, NOWHERE])
    }

    /// Starts the program with these endpoints for AWS and for Alibaba Cloud.
    fn start_with_clouds(
        program: &str,
        kubeconfig: &Path,
        arguments: &[&str],
        [aws_url, alibaba_url]: [&str; 2],
    ) -> Self {
        let log = NamedTempFile::new().expect("a temporary file");
        let mut command = Command::new(program);
        command.args(arguments).env_clear().env("KUBECONFIG", kubeconfig).envs([
            ("AWS_ENDPOINT_URL", aws_url),
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "testing"),
            ("AWS_SECRET_ACCESS_KEY", "not-a-real-secret"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("ALIBABA_CLOUD_ENDPOINT_URL", alibaba_url),
            ("ALIBABA_CLOUD_ACCESS_KEY_ID", "testing"),
            ("ALIBABA_CLOUD_ACCESS_KEY_SECRET", "not-a-real-secret"),
            ("ALIBABA_CLOUD_ECS_METADATA_DISABLED", "true"),
        ]);
        let child = command.stdin(Stdio::null()).stderr(log.reopen().expect("the log opens")).spawn();
        Self { child: Mutex::new(child.expect("the program starts")), log }
    }

    pub fn operator(kubeconfig: &Path, leader_elect: bool) -> Self {
        let election = format!("--leader-elect={leader_elect}");
        Self::start(kubeconfig, &[&RUN[..], &[&election]].concat())
    }

    /// Starts the operator without leader election, and with its webhook on, as the chart has it.
    pub fn operator_with_webhook(kubeconfig: &Path) -> Self {
        Self::operator_with_webhook_and_aws(kubeconfig, NOWHERE)
    }

    pub fn operator_with_webhook_and_aws(kubeconfig: &Path, aws_url: &str) -> Self {
        let listen = format!("127.0.0.1:{}", next_port());
        let url = format!("https://{listen}");
        Self::operator_with_aws(
            kubeconfig,
            aws_url,
            &["--webhook-listen", &listen, "--webhook-address", &url],
        )
    }

    /// Starts the operator without leader election, and with one more variable, given as `NAME=VALUE`.
    pub fn operator_with_variable(kubeconfig: &Path, variable: &str) -> Self {
        let command = [&[variable, env!("CARGO_BIN_EXE_tidegate")][..], &RUN, &["--leader-elect=false"]];
        Self::start_program("env", kubeconfig, &command.concat())
    }

    /// Starts the operator without leader election, unless `arguments` ask for it.
    pub fn operator_with_aws(kubeconfig: &Path, aws_url: &str, arguments: &[&str]) -> Self {
        let alone: &[_] = if arguments.contains(&"--leader-elect") { &[] } else { &["--leader-elect=false"] };
        Self::start_with_aws(
            env!("CARGO_BIN_EXE_tidegate"),
            kubeconfig,
            &[&RUN, alone, arguments].concat(),
            aws_url,
        )
    }

    pub fn operator_with_clouds(kubeconfig: &Path, urls: [&str; 2]) -> Self {
        let arguments = [&RUN[..], &["--leader-elect=false"]].concat();
        Self::start_with_clouds(env!("CARGO_BIN_EXE_tidegate"), kubeconfig, &arguments, urls)
    }

    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap_or_default()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().expect("the process can be asked")
    }

    pub fn signal(&self, name: &str) {
        let sent = Command::new("kill").arg(format!("-{name}")).arg(self.id().to_string()).status();
        assert!(sent.is_ok_and(|status| status.success()));
    }

    /// The status and body of one of the process's HTTP endpoints.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let address =
            async || Some(self.log().split_once("listen=")?.1.split_once('\n')?.0.trim().to_owned());
        let mut stream = TcpStream::connect(found("it listens", address).await).await.expect("it accepts");
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.expect("it reads");
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.expect("it answers");
        let (head, body) = reply.split_once("\r\n\r\n").expect("an HTTP reply");
        (head.split(' ').nth(1).and_then(|code| code.parse().ok()).expect("a status"), body.into())
    }

    /// The sum of the series that contain all these texts.
    pub async fn metric(&self, parts: &[&str]) -> f64 {
        let (_, text) = self.get("/metrics").await;
        let series = text
            .lines()
            .filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
        series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut();
        _ = child.kill();
        _ = child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- log of process {}\n{}",
                self.id(),
                lines[lines.len().saturating_sub(60)..].join("\n")
            );
        }
    }
}
