//! Runs a program that the administrator has mounted into the agent, by node-problem-detector's plugin protocol.

use std::{
    io::{self, ErrorKind},
    path::Path,
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use futures::{FutureExt, future::FusedFuture};
use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process_group},
};
use tokio::{io::AsyncReadExt, process::Command, time::timeout};

use super::shortened;
use crate::{
    api::{ProbeState, Script},
    planner::health::Sample,
};

/// Further output is read and dropped, so that a script is never blocked or ended for writing it.
const MAX_OUTPUT_BYTES: u64 = 4096;
/// How long to read after the script has ended. A process that has left its group may keep the output open.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// Ends a script's processes when it is dropped, also if a timeout abandons the attempt.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.0.into_iter().for_each(|group| _ = kill_process_group(group, Signal::KILL));
    }
}

pub(super) async fn run(folder: &Path, script: &Script) -> Sample {
    let (name, path) = (&script.file, folder.join(&script.file));
    let (status, output) = match execute(&path, &script.args).await {
        Ok(result) => result,
        Err(error) => {
            let why = match error.kind() {
                ErrorKind::NotFound if path.exists() => {
                    "the agent's image lacks the interpreter on its first line, or that line ends in CRLF"
                        .into()
                }
                ErrorKind::NotFound => {
                    format!("it is not in {}: set agent.scripts in the chart", folder.display())
                }
                ErrorKind::PermissionDenied => "it is not executable".into(),
                _ if Errno::from_io_error(&error) == Some(Errno::NOEXEC) => {
                    "start it with a line such as #!/bin/sh".into()
                }
                _ => error.to_string(),
            };
            return Sample::new(ProbeState::Unknown, format!("cannot run {name}: {why}"));
        }
    };
    let state = match status.code() {
        Some(0) => ProbeState::Passing,
        Some(1) => ProbeState::Failing,
        _ => ProbeState::Unknown,
    };
    let message = shortened(&String::from_utf8_lossy(&output));
    Sample::new(state, if message.is_empty() { format!("{name} ended with {status}") } else { message })
}

async fn execute(path: &Path, args: &[String]) -> io::Result<(ExitStatus, Vec<u8>)> {
    let mut command = Command::new(path);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
    let mut child = command.spawn()?;
    let group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (mut stdout, mut output) = (child.stdout.take().ok_or(ErrorKind::BrokenPipe)?, Vec::new());
    let read = async {
        (&mut stdout).take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
        tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await
    };
    let status = {
        let mut read = pin!(read.fuse());
        let status = loop {
            tokio::select! {
                status = child.wait() => break status?,
                _ = &mut read => {}
            }
        };
        drop(group);
        if !read.is_terminated() {
            _ = timeout(LAST_OUTPUT, read).await;
        }
        status
    };
    Ok((status, output))
}
