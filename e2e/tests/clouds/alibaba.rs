//! Alibaba Cloud's signatures and credentials, and the stand-in against the official SDK.

use std::time::Duration;

use tidegate::cloud::{
    alibaba::signature::{Fields, authorization, sha256},
    node_groups::{AfterTermination, ProviderError},
};

use super::*;

fn fields(pairs: &[(&str, &str)]) -> Fields {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

#[test]
fn a_signature_is_the_official_signers() {
    let query =
        fields(&[("RegionId", "cn-hangzhou"), ("Tags.1.Key", "k8s.io/a"), ("Tags.1.Value", "x y:*~")]);
    let headers = fields(&[
        ("host", "ess.aliyuncs.com"),
        ("x-acs-action", "DescribeScalingGroups"),
        ("x-acs-version", "2022-02-22"),
        ("x-acs-date", "2025-01-01T00:00:00Z"),
        ("x-acs-signature-nonce", "n1"),
        ("x-acs-content-sha256", &sha256("")),
    ]);
    let signature = "Signature=41aa9f95f5d3c68270248b77ef1338fa17bd9cc993033322ece8075cbd376897";
    assert!(authorization("id", "testsecret", &query, &headers).ends_with(signature));
}

/// The stand-in checks signatures with Tidegate's signer, so each call that passes is one more vector.
#[tokio::test]
async fn the_official_sdk_is_accepted_by_the_stand_in_and_reads_its_replies() {
    let cloud = FakeCloud::start(Kind::Alibaba, None).await;
    let configuration_tags = fields(&[("a", "b")]);
    cloud
        .add_group(
            "asg-template",
            FakeGroup { configuration_tags: configuration_tags.clone(), ..FakeGroup::default() },
        )
        .await;
    let mut group =
        FakeGroup { has_launch_template: false, stock: 1, configuration_tags, ..FakeGroup::default() };
    group.refresh = Some("Paused");
    group.tags.insert("k8s.io/a b+c*~é&=".into(), String::new());
    cloud.add_group(WORKERS, group).await;
    let mut command = tokio::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/alibaba-sdk"));
    command.args(["python", concat!(env!("CARGO_MANIFEST_DIR"), "/e2e/alibaba_sdk.py"), &cloud.address]);
    let output = command.env("ALIBABA_CLOUD_ECS_METADATA_DISABLED", "true").output().await.expect("it runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(cloud.state().calls.len(), 12);
}

#[tokio::test]
async fn temporary_credentials_are_renewed_and_no_error_quotes_them() {
    let cloud = FakeCloud::start(Kind::Alibaba, None).await;
    cloud.add_group(WORKERS, FakeGroup::default()).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "first\n").unwrap();
    let path = file.path().to_string_lossy();
    let of_pod = cloud.alibaba_with(&[
        ("OIDC_TOKEN_FILE", &path),
        ("ROLE_ARN", "role"),
        ("OIDC_PROVIDER_ARN", "issuer"),
    ]);
    let of_machine = cloud.alibaba_with(&[]);
    let id = read(&of_pod, &cloud, WORKERS).await.id;
    std::fs::write(&file, "second").unwrap();
    let is_renewed = async || {
        for provider in [&of_pod, &of_machine] {
            provider.read(&id).await.expect("it is read");
        }
        let count = |call| cloud.state().calls.iter().filter(|it| *it == call).count();
        count("sts:first") == 1 && count("sts:second") > 0 && count("metadata") > 1
    };
    eventually("both are renewed", is_renewed).await;

    let wrong = cloud.alibaba_with(&[
        ("ACCESS_KEY_ID", "a"),
        ("ACCESS_KEY_SECRET", "wrong"),
        ("SECURITY_TOKEN", "s3cret"),
    ]);
    let error = wrong.read(&id).await.unwrap_err().to_string();
    assert!(error.contains("SignatureDoesNotMatch") && !error.contains("s3cret"), "{error}");
    let error =
        cloud.alibaba_with(&[("ECS_METADATA_DISABLED", "true")]).read(&id).await.unwrap_err().to_string();
    assert!(error.contains("set ALIBABA_CLOUD_ACCESS_KEY_ID"), "{error}");
}

#[tokio::test]
async fn a_group_without_a_desired_capacity_gets_one_activity_at_a_time() {
    let cloud = FakeCloud::start(Kind::Alibaba, None).await;
    let group = FakeGroup {
        size: 1,
        has_desired_capacity: false,
        lag: Duration::from_secs(3600),
        ..FakeGroup::default()
    };
    cloud.add_group(WORKERS, group).await;
    let provider = cloud.provider(None);
    provider.grow(&read(&*provider, &cloud, WORKERS).await, 2).await.unwrap();
    let group = read(&*provider, &cloud, WORKERS).await;
    let remove = async || provider.terminate(&group, &group.instances[0].id, AfterTermination::Shrink).await;
    assert!(matches!(
        (remove().await, provider.grow(&group, 3).await),
        (Err(ProviderError::NotNow(_)), Err(ProviderError::NotNow(_)))
    ));
    assert!(!cloud.state().calls.iter().any(|call| call.ends_with("RemoveInstances")));
    cloud.state().group(WORKERS).lag = Duration::ZERO;
    assert_eq!(provider.read(&group.id).await.unwrap().unwrap().launched(), 2);
    remove().await.unwrap();
    assert_eq!(read(&*provider, &cloud, WORKERS).await.size, 1);
}

#[tokio::test]
async fn counts_that_lag_behind_the_machines_never_make_a_grow_shrink_the_group() {
    let cloud = FakeCloud::start(Kind::Alibaba, None).await;
    let tags = fields(&[("uncounted", "")]);
    cloud
        .add_group(WORKERS, FakeGroup { size: 20, has_desired_capacity: false, tags, ..FakeGroup::default() })
        .await;
    assert_eq!(read(&*cloud.provider(None), &cloud, WORKERS).await.size, 20);
}
