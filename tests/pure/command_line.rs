use std::{
    fs,
    path::Path,
    process::{Command, Output},
};

use tidegate::api::{AutoscalingPolicy, NodeGroupTemplate, parse};

use crate::prelude::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn tidegate(arguments: &[&str], kubeconfig: &Path) -> Output {
    Command::new(env!("CARGO_BIN_EXE_tidegate"))
        .args(arguments)
        .env_clear()
        .env("KUBECONFIG", kubeconfig)
        .output()
        .expect("it runs")
}

#[test]
fn the_samples_are_valid() {
    let documents: Vec<Value> =
        serde_saphyr::from_multiple(&fs::read_to_string(format!("{ROOT}/samples/autoscaling.yaml")).unwrap())
            .unwrap();
    let (policy, templates) = documents.split_first().expect("documents");
    parse::<AutoscalingPolicy>(policy.clone()).unwrap();
    let valid: Result<Vec<NodeGroupTemplate>, _> = templates.iter().cloned().map(parse).collect();
    assert_eq!(valid.map(|templates| templates.len()), Ok(2));
}

#[test]
fn a_kubeconfig_that_cannot_be_used_is_named_and_never_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let broken = folder.path().join("broken");
    fs::write(&broken, "users:\n- user: {token: s3cret\n").unwrap();
    for kubeconfig in [broken, folder.path().join("missing")] {
        let output = tidegate(&["run", "--listen", "127.0.0.1:0"], &kubeconfig);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && error.contains("set KUBECONFIG") && !error.contains("s3cret"),
            "{error}"
        );
    }
}

#[test]
fn a_bad_flag_says_what_to_write() {
    let output = tidegate(&["run", "--listen", "everywhere"], Path::new(""));
    assert!(
        output.status.code() == Some(2)
            && String::from_utf8(output.stderr).unwrap().contains("such as 127.0.0.1:8080")
    );
}

#[test]
fn it_tells_its_version_its_commands_and_a_shell_how_to_complete_them() {
    let cases = [
        (&["--version"][..], env!("CARGO_PKG_VERSION")),
        (&["--help"], "import"),
        (&["completions", "bash"], "--log-format"),
    ];
    for (arguments, expected) in cases {
        assert!(
            String::from_utf8(tidegate(arguments, Path::new("")).stdout).unwrap().contains(expected),
            "{arguments:?}"
        );
    }
}

#[test]
fn kubectls_flags_choose_the_cluster_before_or_after_any_command() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "apiVersion: v1\nkind: Config\n").unwrap();
    let flags = ["--kubeconfig", file.path().to_str().unwrap(), "--context", "prod"];
    for command in
        [&["history"][..], &["explain", "nodes"], &["plan", "--live"], &["retire", "node/a"], &["run"]]
    {
        for arguments in [[command, &flags].concat(), [&flags, command].concat()] {
            let error = String::from_utf8(tidegate(&arguments, Path::new("missing")).stderr).unwrap();
            assert!(error.contains("the kubeconfig has no context prod"), "{arguments:?}: {error}");
        }
    }
}
