//! What Auto Scaling groups read as, against scripted replies.

mod activities;
mod architecture;
mod managed;
mod mix;
mod permissions;
mod rollouts;

use std::time::Duration;

use chrono::{DurationRound, TimeDelta, Utc};
use serde_json::json;

use super::Aws;
use crate::{
    api::Time,
    cloud::{
        aws::stand_in::{REGION, StandIn},
        node_groups::regional::{Region, RegionalCloud, Selection},
    },
    model::Group,
};

const FIRST_VERSION: &str =
    "<LaunchTemplate><LaunchTemplateId>lt-1</LaunchTemplateId><Version>1</Version></LaunchTemplate>";
const M5: &str = "<instanceType>m5.xlarge</instanceType>";

struct Account {
    aws: StandIn,
    region: Box<dyn Region>,
}

impl Account {
    /// Allows the calls that a group with a launch template needs. Every template launches an `m5.xlarge`.
    async fn new() -> Self {
        let aws = StandIn::start().await;
        let size = "<vCpuInfo><defaultVCpus>4</defaultVCpus></vCpuInfo><memoryInfo><sizeInMiB>16384</sizeInMiB></memoryInfo>";
        aws.always(
            "DescribeInstanceTypes",
            format!("<instanceTypeSet><item>{M5}{size}</item></instanceTypeSet>"),
        );
        aws.always("DescribeLaunchTemplateVersions", template_version(1, M5));
        aws.always("DescribeScalingActivities", "<Activities/>");
        for action in ["DescribeInstances", "DescribeLaunchTemplates", "SetDesiredCapacity"] {
            aws.always(action, "");
        }
        let region = Aws(Box::new(aws.loader())).connect(REGION).await.unwrap();
        Self { aws, region }
    }

    async fn restart(&mut self) {
        self.region = Aws(Box::new(self.aws.loader())).connect(REGION).await.unwrap();
    }

    /// Each group is given by its XML, without a name.
    fn set_groups(&self, groups: &[String]) {
        let member = |(number, group)| {
            format!("<member><AutoScalingGroupName>asg-{number}</AutoScalingGroupName>{group}</member>")
        };
        let members = String::from_iter(groups.iter().enumerate().map(member));
        self.aws
            .always("DescribeAutoScalingGroups", format!("<AutoScalingGroups>{members}</AutoScalingGroups>"));
    }

    async fn read_all(&self) -> Vec<Group> {
        self.region.list(Selection::Tagged(&[])).await.unwrap().into_iter().map(|it| it.group).collect()
    }

    async fn read(&self) -> Group {
        self.read_all().await.remove(0)
    }

    /// Serves the activities in pages of the size that is asked for.
    fn set_activities(&self, activities: Vec<String>) {
        self.aws.on("DescribeScalingActivities", move |fields| {
            let start = fields.get("NextToken").map_or(0, |it| it.parse().unwrap());
            let end = activities.len().min(start + fields["MaxRecords"].parse::<usize>().unwrap());
            let token =
                if end < activities.len() { format!("<NextToken>{end}</NextToken>") } else { String::new() };
            format!("<Activities>{}</Activities>{token}", activities[start..end].concat())
        });
    }
}

fn group(size: u32, instances: &[&str], more: &str) -> String {
    let instances = instances.iter().map(|id| format!("<member><InstanceId>{id}</InstanceId></member>"));
    let instances = String::from_iter(instances);
    format!(
        "<DesiredCapacity>{size}</DesiredCapacity><MaxSize>500</MaxSize><Instances>{instances}</Instances>{more}"
    )
}

fn tags(tags: &[(&str, &str)]) -> String {
    let members =
        tags.iter().map(|(key, value)| format!("<member><Key>{key}</Key><Value>{value}</Value></member>"));
    format!("<Tags>{}</Tags>", String::from_iter(members))
}

fn template_version(number: u32, data: &str) -> String {
    format!(
        "<launchTemplateVersionSet><item><launchTemplateId>lt-1</launchTemplateId><versionNumber>{number}</versionNumber><launchTemplateData>{data}</launchTemplateData></item></launchTemplateVersionSet>"
    )
}

fn launch(instance: &str, status: &str, started: Time) -> String {
    let started = started.to_rfc3339();
    format!(
        "<member><ActivityId>{instance}-{started}</ActivityId><Description>Launching a new EC2 instance: {instance}</Description><StatusCode>{status}</StatusCode><StatusMessage>sold out</StatusMessage><StartTime>{started}</StartTime></member>"
    )
}

fn ago(seconds: i64) -> Time {
    Utc::now().duration_trunc(TimeDelta::seconds(1)).unwrap() - TimeDelta::seconds(seconds)
}

/// Lets caches expire. The clock runs again afterwards, because the calls are real.
async fn wait(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}
