//! What AWS's and Alibaba Cloud's groups read as, and what that takes.

use std::{collections::BTreeSet, time::Duration};

use tidegate::{
    cloud::{interruptions::NoticeQueue, node_groups::AfterTermination},
    model::OtherRollout,
};

use super::*;

const AWS_SERVICES: [&str; 5] = ["autoscaling", "ec2", "eks", "pricing", "sqs"];

/// The permissions that the manual lists under these prefixes.
fn documented(prefixes: &[&str]) -> BTreeSet<String> {
    let page = include_str!("../../../docs/clouds.md");
    let is_permission = |word: &&str| {
        word.split_once(':').is_some_and(|(prefix, action)| {
            prefixes.contains(&prefix) && action.starts_with(char::is_uppercase)
        })
    };
    page.split('`').filter(is_permission).map(Into::into).collect()
}

#[test]
fn the_iam_policy_to_copy_has_just_the_documented_permissions() {
    let page = include_str!("../../../docs/tasks/eks.md");
    let block = page.split("```").find_map(|it| it.strip_prefix("json")).expect("a JSON block");
    let policy: Value = serde_json::from_str(block).expect("JSON");
    let actions = |statement: &Value| {
        serde_json::from_value::<Vec<String>>(statement["Action"].clone()).expect("a list")
    };
    let allowed: BTreeSet<_> =
        policy["Statement"].as_array().expect("a list").iter().flat_map(actions).collect();
    assert_eq!(allowed, documented(&AWS_SERVICES));
}

#[tokio::test]
async fn both_clouds_read_alike_with_just_the_documented_permissions() {
    let hints = [
        ("label/example.com/team", "web"),
        ("taint/dedicated", "web:NoSchedule"),
        ("taint/spot", ":PreferNoSchedule"),
        ("resources/ephemeral-storage", "80Gi"),
        ("autoscaling-options/scaledownunneededtime", "2m"),
        ("resources/memory", "lots"),
    ];
    let tagged = hints.iter().fold(FakeGroup::default(), |group, (hint, value)| group.hinting(hint, value));
    let of_types = |types: &[_], has_launch_template| FakeGroup {
        types: types.into(),
        has_launch_template,
        ..FakeGroup::default()
    };
    let mut results = Vec::new();
    for (kind, prefixes) in [(Kind::Aws, &AWS_SERVICES[..]), (Kind::Alibaba, &["ess", "ecs", "vpc"])] {
        let cloud = FakeCloud::start(kind, None).await;
        let mut split = tagged.clone();
        if kind == Kind::Alibaba {
            split.configuration_tags = split.tags.extract_if(.., |key, _| key.contains("taint")).collect();
        }
        cloud.add_group(WORKERS, split).await;
        cloud.add_group("asg-mixed", of_types(&["c5.2xlarge", "r5.large", "g4dn.xlarge"], true)).await;
        cloud.add_group("asg-arm", of_types(&["m6g.large"], false)).await;
        cloud.add_group("asg-gpu", of_types(&["g4dn.xlarge"], false)).await;
        let provider = cloud.provider(None);
        let describe = async |name| json!(read(&*provider, &cloud, name).await.instance_type);

        let mixed = describe("asg-mixed").await;
        assert_eq!(
            (&mixed["allocatable"]["cpu"], &mixed["allocatable"]["nvidia.com/gpu"]),
            (&json!("1930m"), &Value::Null)
        );
        assert_eq!(mixed["labels"]["node.kubernetes.io/instance-type"], "{c5.2xlarge,g4dn.xlarge,r5.large}");
        assert_eq!(describe("asg-arm").await["labels"]["kubernetes.io/arch"], "arm64");
        assert_eq!(describe("asg-gpu").await["allocatable"]["nvidia.com/gpu"], "1");
        let plain = describe(WORKERS).await["allocatable"].take();
        let (pods, memory) = if kind == Kind::Aws { ("58", "14162Mi") } else { ("110", "13590Mi") };
        assert_eq!(
            plain,
            json!({"cpu": "3920m", "memory": memory, "pods": pods, "ephemeral-storage": "88Gi"})
        );

        let group = read(&*provider, &cloud, WORKERS).await;
        provider.grow(&group, 1).await.unwrap();
        let group = provider.read(&group.id).await.unwrap().unwrap();
        provider.terminate(&group, &group.instances[0].id, AfterTermination::Shrink).await.unwrap();
        if kind == Kind::Aws {
            a_managed_node_group_has_its_labels_and_taints(&cloud, &*provider).await;
            cloud.add_group("asg-any", of_types(&["4"], true)).await;
            let any = describe("asg-any").await;
            assert_eq!(
                (&any["allocatable"]["cpu"], &any["labels"]["kubernetes.io/arch"]),
                (&json!("3920m"), &json!("amd64"))
            );
        }
        cloud.add_group("asg-spot", FakeGroup { is_spot: true, ..FakeGroup::default() }).await;
        eventually("its prices are read", async || {
            read(&*provider, &cloud, "asg-spot").await.pricing.is_some_and(|it| !it.prices.spot.is_empty())
        })
        .await;
        the_latest_version_outdates_only_the_machines_before_it(&cloud).await;
        if kind == Kind::Aws {
            a_hook_is_read_from_the_queue_and_may_be_answered_twice(&cloud).await;
        }
        assert_eq!(BTreeSet::from_iter(cloud.state().calls.clone()), documented(prefixes));
        results.push((group.tagged, group.overrides, group.warnings));
    }
    let [mut aws, mut alibaba] = results.try_into().unwrap();
    [&mut aws, &mut alibaba].into_iter().for_each(|it| _ = it.0.labels.remove("cloud"));
    assert_eq!(aws, alibaba);
    assert_eq!((aws.0.labels.len(), aws.0.taints.len(), aws.0.allocatable.len(), aws.2.len()), (1, 2, 1, 1));
}

async fn a_managed_node_group_has_its_labels_and_taints(cloud: &FakeCloud, provider: &dyn Provider) {
    let (moto, role) = (cloud.moto.as_ref().expect("moto"), "arn:aws:iam::123456789012:role/r");
    let cluster = json!({"name": "prod", "roleArn": role, "resourcesVpcConfig": {}});
    let taint = json!({"key": "batch", "effect": "NO_EXECUTE"});
    let group = json!({"nodegroupName": "jobs", "nodeRole": role, "subnets": ["s"], "labels": {"disk": "fast"}, "taints": [taint], "capacityType": "SPOT"});
    for (line, body) in [("POST /clusters", cluster), ("POST /clusters/prod/node-groups", group)] {
        assert_eq!(moto.send("eks", line, &body.to_string()).await.0, 200);
    }
    let tags =
        [("eks:cluster-name".into(), "prod".into()), ("eks:nodegroup-name".into(), "jobs".into())].into();
    cloud.add_group("asg-managed", FakeGroup { tags, ..FakeGroup::default() }).await;
    let labels = json!({"cloud": "aws", "disk": "fast", "eks.amazonaws.com/capacityType": "SPOT", "eks.amazonaws.com/nodegroup": "jobs"});
    let expected = json!({"labels": labels, "taints": [{"key": "batch", "effect": "NoExecute"}]});
    let managed = read(provider, cloud, "asg-managed").await;
    assert_eq!((json!(managed.tagged), managed.warnings), (expected, Vec::new()));

    let discovered = async |tags: Value| {
        let template =
            cloud.template(None).with_spec(json!({"provider": {"aws": {"discover": {"tags": tags}}}}));
        provider.groups(&typed(template)).await.expect("it is read").len()
    };
    let key = format!("{HINT}label/example.com/team");
    let counts = [
        discovered(json!({})).await,
        discovered(json!({&key: ""})).await,
        discovered(json!({&key: "other"})).await,
    ];
    assert_eq!(counts, [4, 1, 0]);
}

/// Each read is by a new provider, which has nothing cached.
async fn the_latest_version_outdates_only_the_machines_before_it(cloud: &FakeCloud) {
    const NAME: &str = "asg-latest";
    cloud.add_group(NAME, FakeGroup { size: 1, ..FakeGroup::default() }).await;
    let provider = cloud.provider(None);
    let group = read(&*provider, cloud, NAME).await;
    cloud.revise(NAME).await;
    provider.grow(&group, 2).await.unwrap();
    // The provider still takes the old version for the latest, and must not find the new machine out of date.
    let group = provider.read(&group.id).await.unwrap().unwrap();
    assert_eq!(Vec::from_iter(group.instances.into_iter().map(|it| it.drift)), [None, None]);

    cloud.state().group(NAME).machines.iter_mut().for_each(|it| it.launched -= Duration::from_secs(3600));
    let old = cloud.state().group(NAME).machines.iter().find(|it| it.revision == 0).unwrap().id.clone();
    for (status, is_running) in
        [(None, false), (Some("RollbackInProgress"), true), (Some("Cancelled"), false)]
    {
        cloud.state().group(NAME).refresh = status;
        let group = read(&*cloud.provider(None), cloud, NAME).await;
        let drifted = group.instances.iter().filter(|it| it.drift.is_some());
        assert_eq!(Vec::from_iter(drifted.map(|it| &it.id)), [&old]);
        let rollout = group.other_rollout.map(|it| matches!(it, OtherRollout::Running(_)));
        assert_eq!(rollout, is_running.then_some(true), "{status:?}");
    }
}

async fn a_hook_is_read_from_the_queue_and_may_be_answered_twice(cloud: &FakeCloud) {
    const NAME: &str = "asg-hooked";
    cloud.create_queue().await;
    cloud.add_group(NAME, FakeGroup { size: 1, has_termination_hook: true, ..FakeGroup::default() }).await;
    let instance = cloud.state().group(NAME).machines[0].id.clone();
    cloud.replace_machine(NAME, &instance).await;

    let reader =
        tidegate::cloud::aws::notice_queue(aws_loader(&cloud.url()), "us-east-1", queue::NAME).await.unwrap();
    let message = reader.receive().await.unwrap().remove(0);
    let notice = message.notices.clone().unwrap().remove(0);
    let hook = notice.interruption.hook.expect("a hook");
    reader.delete(&message).await.unwrap();
    assert_eq!((&notice.instance, cloud.queued().await), (&instance, 0));
    for held in [1, 0] {
        reader.prolong(&instance, &hook).await.unwrap();
        assert_eq!(cloud.state().group(NAME).held.len(), held);
        reader.complete(&instance, &hook).await.unwrap();
    }
}
