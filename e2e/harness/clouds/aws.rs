//! Adds what moto lacks: throttling, lost replies, launches that fail, instance refreshes, lifecycle hooks and prices.

use std::{collections::BTreeMap, sync::Arc};

use axum::{Router, extract::State};
use chrono::Utc;
use http::{HeaderMap, Method, StatusCode, Uri};

use super::{
    FakeGroup, Shared, aws_replies as replies,
    model::Machine,
    prices::{self, PriceApi},
    queue,
};
use crate::harness::moto::{Moto, texts};

type Reply = (StatusCode, String);

const IMAGE: &str = "ami-12c6146b";

fn form<'a>(fields: impl IntoIterator<Item = (String, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

pub fn tag_fields(group: &str, tags: &BTreeMap<String, String>) -> String {
    form(tags.iter().zip(1..).flat_map(|((key, value), number)| {
        let fields = [
            ("Key", &**key),
            ("Value", value),
            ("ResourceId", group),
            ("ResourceType", "auto-scaling-group"),
            ("PropagateAtLaunch", "false"),
        ];
        fields.map(|(field, value)| (format!("Tags.member.{number}.{field}"), value))
    }))
}

fn template_data(group: &FakeGroup) -> String {
    // A type that is a number is the least number of CPUs, for a group that chooses by attributes.
    let choice = match group.types[0].parse::<u32>() {
        Ok(cpus) => {
            format!("InstanceRequirements.VCpuCount.Min={cpus}&InstanceRequirements.MemoryMiB.Min=8192")
        }
        Err(_) => format!("InstanceType={}", group.types[0]),
    };
    let disk = "BlockDeviceMapping.1.DeviceName=/dev/xvda&BlockDeviceMapping.1.Ebs.VolumeSize=100";
    let market = if group.is_spot { "&InstanceMarketOptions.MarketType=spot" } else { "" };
    format!("&ImageId={IMAGE}&{choice}&{disk}{market}").replace('&', "&LaunchTemplateData.")
}

fn template_fields(name: &str, group: &FakeGroup) -> String {
    let version = if group.pins_version { replies::version(group.revision) } else { "%24Latest".into() };
    format!("LaunchTemplate.LaunchTemplateName={name}&LaunchTemplate.Version={version}")
}

/// Makes the version of the group's present revision. The group must have a template, and one instance type.
pub async fn add_version(moto: &Moto, name: &str, group: &FakeGroup) {
    let (data, template) = (template_data(group), template_fields(name, group));
    moto.call("ec2", &format!("CreateLaunchTemplateVersion&LaunchTemplateName={name}{data}")).await;
    moto.call("autoscaling", &format!("UpdateAutoScalingGroup&AutoScalingGroupName={name}&{template}")).await;
}

pub async fn create(moto: &Moto, name: &str, group: &FakeGroup) {
    let first = group.types[0];
    let source = if !group.has_launch_template {
        moto.call("autoscaling", &format!("CreateLaunchConfiguration&LaunchConfigurationName={name}&ImageId={IMAGE}&InstanceType={first}")).await;
        format!("LaunchConfigurationName={name}")
    } else {
        moto.call("ec2", &format!("CreateLaunchTemplate&LaunchTemplateName={name}{}", template_data(group)))
            .await;
        let mixed = "MixedInstancesPolicy.LaunchTemplate";
        let choices = group
            .types
            .iter()
            .zip(1..)
            .map(|(name, number)| format!("&{mixed}.Overrides.member.{number}.InstanceType={name}"));
        match group.types.len() {
            1 => template_fields(name, group),
            _ => format!(
                "{mixed}.LaunchTemplateSpecification.LaunchTemplateName={name}&{mixed}.LaunchTemplateSpecification.Version=1{}",
                String::from_iter(choices)
            ),
        }
    };
    let zones = group
        .zones
        .chars()
        .zip(1..)
        .map(|(zone, number)| format!("&AvailabilityZones.member.{number}=us-east-1{zone}"));
    let (zones, tags, size) = (String::from_iter(zones), tag_fields(name, &group.tags), group.size);
    moto.call("autoscaling", &format!("CreateAutoScalingGroup&AutoScalingGroupName={name}&MinSize=0&MaxSize=30&DesiredCapacity={size}&{source}{zones}&{tags}")).await;
}

/// Copies a group's machines from moto.
pub async fn mirror(moto: &Moto, state: &Shared, name: &str) {
    let xml = moto
        .call("autoscaling", &format!("DescribeAutoScalingGroups&AutoScalingGroupNames.member.1={name}"))
        .await;
    let mut state = state.lock();
    let &mut FakeGroup { ref mut machines, revision, .. } = state.group(name);
    let listed = texts(&xml, "InstanceId").into_iter().zip(texts(&xml, "AvailabilityZone"));
    let machine = |(id, zone): (String, String)| {
        let known = machines.iter().find(|it| it.id == id).cloned();
        known.unwrap_or(Machine {
            provider_id: format!("aws:///{zone}/{id}"),
            id,
            launched: Utc::now(),
            revision,
        })
    };
    *machines = listed.map(machine).collect();
}

pub fn routes(moto: Arc<Moto>, state: Shared) -> Router {
    Router::new().fallback(answer).with_state((moto, state))
}

fn error(status: StatusCode, code: &str, message: &str) -> Reply {
    (
        status,
        format!(
            "<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>"
        ),
    )
}

async fn answer(
    State((moto, state)): State<(Arc<Moto>, Shared)>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Reply {
    let service =
        headers["authorization"].to_str().ok().and_then(|it| it.split('/').nth(3)).expect("a scope");
    let mut fields: BTreeMap<String, String> = form_urlencoded::parse(body.as_bytes()).into_owned().collect();
    let target =
        headers.get("x-amz-target").and_then(|it| it.to_str().ok()?.strip_prefix("AWSPriceListService."));
    let action =
        target.or(fields.get("Action").map(String::as_str)).unwrap_or("DescribeNodegroup").to_owned();
    prices::hang_if_silent(&state, &action).await;
    let mut name = fields.get("AutoScalingGroupName").cloned().unwrap_or_default();
    let mut hook_message = None;
    {
        let state = &mut *state.lock();
        state.calls.push(format!("{service}:{action}"));
        if state.is_down {
            return (StatusCode::BAD_GATEWAY, String::new());
        } else if state.is_throttling && action.starts_with("Describe") {
            return error(StatusCode::BAD_REQUEST, "Throttling", "Rate exceeded");
        } else if state.denied == Some(&action) {
            return error(StatusCode::FORBIDDEN, "AccessDenied", "No policy allows this action");
        } else if prices::is_price_call(&action) {
            return answer_price(state.price_api, target.is_some(), &fields, &body);
        }
        match action.as_str() {
            "DescribeScalingActivities" => return (StatusCode::OK, replies::activities(state.group(&name))),
            "DescribeInstanceRefreshes" => return (StatusCode::OK, replies::refreshes(state.group(&name))),
            "CompleteLifecycleAction" | "RecordLifecycleActionHeartbeat" => {
                return answer_hook(&action, &fields, state.group(&name));
            }
            "DescribeAutoScalingGroups" => {
                fields.extend(state.page_size.map(|size| ("MaxRecords".into(), size.to_string())))
            }
            "SetDesiredCapacity" => {
                let group = state.group(&name);
                group.resize(fields["DesiredCapacity"].parse().expect("a size"));
                fields.insert("DesiredCapacity".into(), group.settle().to_string());
            }
            "TerminateInstanceInAutoScalingGroup" => {
                let mut groups = state.groups.iter_mut();
                let Some((owner, group)) =
                    groups.find(|(_, group)| group.machines.iter().any(|it| it.id == fields["InstanceId"]))
                else {
                    return error(StatusCode::BAD_REQUEST, "ValidationError", "Instance Id not found");
                };
                group.size -= usize::from(fields["ShouldDecrementDesiredCapacity"] == "true");
                name = owner.clone();
                hook_message = queue::hold(&name, group, &fields["InstanceId"]);
            }
            _ => {}
        }
    }
    let body = form(fields.iter().map(|(key, value)| (key.clone(), value.as_str())));
    let (status, mut reply) = moto.send(service, &format!("{method} {uri}"), &body).await;
    if action == "DescribeAutoScalingGroups" {
        reply = replies::corrected_groups(reply, &state.lock());
    } else if action == "DescribeInstances" {
        reply = replies::corrected_instances(reply, &state.lock());
    } else if service == "autoscaling" && !action.starts_with("Describe") {
        mirror(&moto, &state, &name).await;
        if let Some(message) = hook_message {
            queue::send(&moto, &message).await;
        }
        if state.lock().loses_reply() {
            return error(StatusCode::INTERNAL_SERVER_ERROR, "InternalFailure", "The reply was lost");
        }
    }
    (StatusCode::from_u16(status).expect("a status"), reply)
}

fn answer_price(api: PriceApi, is_json: bool, fields: &BTreeMap<String, String>, body: &str) -> Reply {
    match (api, is_json) {
        (PriceApi::Up, true) => (StatusCode::OK, prices::aws_products(body)),
        (PriceApi::Up, false) => (StatusCode::OK, prices::aws_spot_history(fields)),
        (PriceApi::Denied, true) => (
            StatusCode::BAD_REQUEST,
            r#"{"__type": "AccessDeniedException", "Message": "No policy allows it"}"#.into(),
        ),
        (PriceApi::Denied, false) => {
            error(StatusCode::FORBIDDEN, "UnauthorizedOperation", "No policy allows it")
        }
        _ => (StatusCode::BAD_GATEWAY, String::new()),
    }
}

fn answer_hook(action: &str, fields: &BTreeMap<String, String>, group: &mut FakeGroup) -> Reply {
    let is_named = |it: &Machine| it.id == fields["InstanceId"] && fields["LifecycleHookName"] == queue::HOOK;
    let Some(index) = group.held.iter().position(is_named) else {
        return error(StatusCode::BAD_REQUEST, "ValidationError", "No active Lifecycle Action found");
    };
    if action == "CompleteLifecycleAction" {
        assert_eq!(fields["LifecycleActionResult"], "CONTINUE");
        group.held.remove(index);
    }
    (StatusCode::OK, replies::result(action, ""))
}
