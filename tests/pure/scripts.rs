//! Script probes, with real processes.

use std::{fs, os::unix::fs::symlink, path::Path, time::Duration};

use serde_json::json;
use tidegate::{
    api::ProbeState::{self, *},
    planner::health::{Assignment, Check},
};

use crate::probes::{assignment, first_reading, in_agent};

/// Runs `file` in a folder that has `sh`, and `data`, which is not executable.
async fn run(file: &str, args: &[&str], timeout: Duration) -> (ProbeState, String) {
    let folder = tempfile::tempdir().unwrap();
    symlink("/bin/sh", folder.path().join("sh")).unwrap();
    fs::write(folder.path().join("data"), "").unwrap();
    let script = serde_json::from_value(json!({"file": file, "args": args})).unwrap();
    first_reading(
        in_agent("none", folder.path()),
        Assignment { timeout, ..assignment(Check::Script(script)) },
    )
    .await
}

async fn shell(text: &str) -> (ProbeState, String) {
    run("sh", &["-c", text], Duration::from_secs(60)).await
}

#[tokio::test]
async fn the_exit_code_gives_the_state_and_the_output_the_message() {
    assert_eq!(shell("echo '  NTP is up'; echo noise >&2").await, (Passing, "NTP is up".into()));
    assert_eq!(shell(r"printf 'a\nb\033[0m'; exit 1").await, (Failing, "a b [0m".into()));
    assert_eq!(shell("exit 2").await, (Unknown, "sh ended with exit status: 2".into()));
    assert_eq!(shell("kill -9 $$").await.0, Unknown);
    let (state, message) = shell("yes | head -c 5000000").await;
    assert_eq!((state, message.len()), (Passing, 200));
}

#[tokio::test]
async fn arguments_stay_text() {
    let args = ["-c", r#"echo "$0""#, "$(id); `id` *"];
    assert_eq!(run("sh", &args, Duration::from_secs(60)).await, (Passing, args[2].into()));
}

#[tokio::test]
async fn a_program_that_is_not_in_the_folder_or_cannot_run_gives_unknown() {
    for (file, why) in [("false", "set agent.scripts"), ("data", "not executable")] {
        let (state, message) = run(file, &[], Duration::from_secs(60)).await;
        assert!(state == Unknown && message.contains(why), "{message}");
    }
}

async fn await_end(pid: &str) {
    let stat = Path::new("/proc").join(pid).join("stat");
    for _ in 0..3000 {
        if fs::read_to_string(&stat).map_or(true, |it| it.contains(") Z ")) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("process {pid} still runs");
}

#[tokio::test]
async fn no_process_outlives_its_script_or_the_timeout() {
    let (state, pid) = shell("sleep 600 & echo $!").await;
    assert_eq!(state, Passing);
    await_end(&pid).await;

    let pids = tempfile::NamedTempFile::new().unwrap();
    let args = ["-c", r#"sleep 600 & echo $! >>"$0"; wait"#, pids.path().to_str().unwrap()];
    assert_eq!(run("sh", &args, Duration::from_secs(1)).await, (Unknown, "no answer within 1s".into()));
    for pid in fs::read_to_string(&pids).unwrap().lines() {
        await_end(pid).await;
    }
}

#[tokio::test]
async fn a_process_that_has_left_the_group_does_not_hold_up_the_result() {
    let detach = r#"mark=$(mktemp); setsid sh -c 'rm "$0"; exec sleep 10' "$mark" & while [ -e "$mark" ]; do :; done; echo fine"#;
    assert_eq!(run("sh", &["-c", detach], Duration::from_secs(9)).await, (Passing, "fine".into()));
}
