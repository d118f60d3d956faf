//! Auto Scaling, the few calls to ECS and VPC, STS and the metadata service. It checks every signature.

use std::time::Duration;

use axum::{
    Json, Router,
    extract::State as Extract,
    routing::{get, post, put},
};
use chrono::Utc;
use http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};
use tidegate::{
    api::to_the_second,
    cloud::alibaba::signature::{Fields, authorization},
};

use super::{FakeGroup, NO_STOCK, Shared, State, model::Machine, prices};
use crate::harness::manifests::With;

pub const REGION: &str = "cn-hangzhou";
pub const SECRET: &str = "not-a-real-secret";
const ROLES: &str = "/latest/meta-data/ram/security-credentials/";

type Refusal = (StatusCode, &'static str);

pub fn advance(state: &mut State) {
    state.advance(&format!("alicloud://{REGION}."));
}

/// The credentials are due for renewal a second after they are given out.
fn temporary(token: &str) -> Value {
    let expiration = to_the_second(Utc::now() + Duration::from_secs(15 * 60 + 2));
    json!({"AccessKeyId": "STS.testing", "AccessKeySecret": SECRET, "SecurityToken": token, "Expiration": expiration})
}

pub fn routes(state: Shared) -> Router {
    let of_role = async |Extract(state): Extract<Shared>, headers: HeaderMap| {
        assert_eq!(headers["x-aliyun-ecs-metadata-token"], "session");
        state.lock().calls.push("metadata".into());
        Json(temporary("of the machine").with(json!({"Code": "Success"})))
    };
    Router::new()
        .route("/", post(answer))
        .route("/latest/api/token", put(async || "session"))
        .route(ROLES, get(async || "worker"))
        .route(&format!("{ROLES}worker"), get(of_role))
        .with_state(state)
}

async fn answer(
    Extract(state): Extract<Shared>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, Json<Value>) {
    let decode = |text: &str| Fields::from_iter(form_urlencoded::parse(text.as_bytes()).into_owned());
    let (fields, state) = (decode(uri.query().unwrap_or_default()), &mut *state.lock());
    let reply = if fields.get("Action").is_some_and(|it| it == "AssumeRoleWithOIDC") {
        let token = &decode(&body)["OIDCToken"];
        state.calls.push(format!("sts:{token}"));
        Ok(json!({"Credentials": temporary("of the pod")}))
    } else {
        admit(state, &fields, &headers).and_then(|action| perform(state, action, &fields))
    };
    match reply {
        Ok(reply) => (StatusCode::OK, Json(reply.with(json!({"RequestId": "1"})))),
        Err((status, code)) => {
            // The real service also repeats the signed request in this error.
            let message = if code.contains("Signature") {
                format!("It signed {headers:?}")
            } else {
                "It failed".into()
            };
            (status, Json(json!({"Code": code, "Message": message})))
        }
    }
}

/// Returns the request's action.
fn admit<'h>(state: &mut State, fields: &Fields, headers: &'h HeaderMap) -> Result<&'h str, Refusal> {
    let header = |name: &str| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let (action, sent) = (header("x-acs-action"), header("authorization"));
    let product = match header("x-acs-version") {
        "2022-02-22" => "ess",
        "2014-05-26" => "ecs",
        _ => "vpc",
    };
    state.calls.push(format!("{product}:{action}"));
    let part = |name: &str| sent.split([' ', ',']).find_map(|it| it.strip_prefix(name)).unwrap_or_default();
    let signed: Fields =
        part("SignedHeaders=").split(';').map(|name| (name.into(), header(name).into())).collect();
    let mut vital =
        headers.keys().map(|it| it.as_str()).filter(|it| it.starts_with("x-acs-") || *it == "host");
    let key = part("Credential=");
    if sent != authorization(key, SECRET, fields, &signed) || !vital.all(|name| signed.contains_key(name)) {
        Err((StatusCode::BAD_REQUEST, "SignatureDoesNotMatch"))
    } else if key.starts_with("STS.") && header("x-acs-security-token").is_empty() {
        Err((StatusCode::BAD_REQUEST, "MissingSecurityToken"))
    } else if state.is_down {
        Err((StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable"))
    } else if state.is_throttling && action.starts_with("Describe") {
        Err((StatusCode::BAD_REQUEST, "Throttling.User"))
    } else {
        Ok(action)
    }
}

fn perform(state: &mut State, action: &str, fields: &Fields) -> Result<Value, Refusal> {
    advance(state);
    let field = |name: &str| fields.get(name).map_or("", String::as_str);
    let all = |pattern: &str| {
        Vec::from_iter((1..).map_while(|it| fields.get(&pattern.replace('#', &it.to_string()))))
    };
    let is_among = |pattern: &str, id: &String| all(pattern).is_empty() || all(pattern).contains(&id);
    let groups = state.groups.iter().filter(|(id, _)| ["", id].contains(&field("ScalingGroupId")));
    let items: Vec<Value> = match action {
        "DescribeScalingGroups" => groups
            .filter(|(id, group)| is_among("ScalingGroupIds.#", id) && all("Tags.#.Key").iter().all(|key| group.tags.contains_key(*key)))
            .map(|(id, group)| scaling_group(id, group))
            .collect(),
        "DescribeScalingConfigurations" => groups
            .filter(|(id, group)| !group.has_launch_template && is_among("ScalingConfigurationIds.#", &configuration_id(id, group.revision)))
            .map(|(id, group)| json!({"ScalingConfigurationId": configuration_id(id, group.revision), "InstanceTypes": group.types, "SystemDiskSize": 100, "SpotStrategy": spot_strategy(group), "Tags": configuration_tags(group)}))
            .collect(),
        "DescribeScalingInstances" => groups
            .flat_map(|(id, group)| group.machines.iter().map(move |machine| instance(id, group, machine)))
            .collect(),
        "DescribeScalingActivities" => groups.flat_map(|(_, group)| &group.activities).map(activity).collect(),
        "DescribeInstanceRefreshes" => return Ok(refreshes(state.group(field("ScalingGroupId")))),
        "DescribeInstanceTypes" => return Ok(json!({"InstanceTypes": {"InstanceType": Vec::from_iter(all("InstanceTypes.#").into_iter().filter_map(|it| instance_type(it)))}})),
        "DescribeLaunchTemplateVersions" => return Ok(versions(state.group(field("LaunchTemplateId")))),
        "DescribePrice" => return Ok(prices::alibaba_price(fields)),
        "DescribeSpotPriceHistory" => return Ok(prices::alibaba_spot_history(fields)),
        "DescribeVSwitchAttributes" => return Ok(json!({"ZoneId": field("VSwitchId").replace("vsw", REGION)})),
        _ => return change(state, action, fields),
    };
    let number = |name, default| field(name).parse().unwrap_or(default);
    let size = number("PageSize", 10).min(state.page_size.unwrap_or(usize::MAX));
    let page = items.chunks(size).nth(number("PageNumber", 1) - 1).unwrap_or_default();
    Ok(json!({"TotalCount": items.len(), "PageSize": size, action.trim_start_matches("Describe"): page}))
}

fn change(state: &mut State, action: &str, fields: &Fields) -> Result<Value, Refusal> {
    let refuse = |code| Err((StatusCode::BAD_REQUEST, code));
    let group = state
        .groups
        .get_mut(&fields["ScalingGroupId"])
        .ok_or((StatusCode::NOT_FOUND, "InvalidScalingGroupId.NotFound"))?;
    if !group.has_desired_capacity && group.activities.iter().any(|it| it.result.is_none()) {
        return refuse("ScalingActivityInProgress");
    } else if action == "ScaleWithAdjustment" && fields["AdjustmentType"] == "TotalCapacity" {
        match fields["AdjustmentValue"].parse().expect("a size") {
            size if size == group.size => return refuse("IncorrectCapacity.NoChange"),
            size => group.resize(size),
        }
    } else if let Some(at) = group.machines.iter().position(|it| Some(&it.id) == fields.get("InstanceIds.1"))
    {
        group.machines.remove(at);
        group.size -= usize::from(
            fields["DecreaseDesiredCapacity"].eq_ignore_ascii_case("true") || !group.has_desired_capacity,
        );
        group.begin(Some(true));
    } else {
        return refuse("InvalidInstanceId.NotFound");
    }
    let reply = json!({"ScalingActivityId": group.activities[0].id});
    if state.loses_reply() { Err((StatusCode::INTERNAL_SERVER_ERROR, "InternalError")) } else { Ok(reply) }
}

fn scaling_group(id: &str, group: &FakeGroup) -> Value {
    let overrides =
        group.types.iter().filter(|_| group.types.len() > 1).map(|it| json!({"InstanceType": it}));
    let counted = if group.tags.contains_key("uncounted") { 0 } else { group.machines.len() };
    let version = if group.pins_version { version(group.revision).to_string() } else { "Latest".into() };
    let source = match group.has_launch_template {
        true => {
            json!({"LaunchTemplateId": id, "LaunchTemplateVersion": version, "LaunchTemplateOverrides": Vec::from_iter(overrides)})
        }
        false => json!({"ActiveScalingConfigurationId": configuration_id(id, group.revision)}),
    };
    source.with(json!({
        "ScalingGroupId": id, "LifecycleState": "Active", "MinSize": 0, "MaxSize": 30,
        "EnableDesiredCapacity": group.has_desired_capacity,
        "DesiredCapacity": group.has_desired_capacity.then_some(group.size),
        "ActiveCapacity": counted, "TotalCapacity": counted, "PendingCapacity": 0,
        "VSwitchIds": Vec::from_iter(group.zones.chars().map(|zone| format!("vsw-{zone}"))),
        "Tags": Vec::from_iter(group.tags.iter().map(|(key, value)| json!({"TagKey": key, "TagValue": value}))),
    }))
}

/// Version 1 of each template launches a type that does not exist.
fn version(revision: usize) -> usize {
    revision + 2
}

fn configuration_id(group: &str, revision: usize) -> String {
    format!("{group}-configuration-{revision}")
}

fn instance(id: &str, group: &FakeGroup, machine: &Machine) -> Value {
    let source = match group.has_launch_template {
        true => {
            json!({"LaunchTemplateId": id, "LaunchTemplateVersion": version(machine.revision).to_string()})
        }
        false => json!({"ScalingConfigurationId": configuration_id(id, machine.revision)}),
    };
    source.with(json!({
        "InstanceId": machine.id, "ScalingGroupId": id, "LifecycleState": "InService", "CreationType": "AutoCreated",
        "CreatedTime": to_the_second(machine.launched), "SpotStrategy": spot_strategy(group), "ZoneId": format!("{REGION}-{}", &group.zones[..1]),
    }))
}

fn spot_strategy(group: &FakeGroup) -> &'static str {
    if group.is_spot { "SpotAsPriceGo" } else { "NoSpot" }
}

fn refreshes(group: &FakeGroup) -> Value {
    json!({"InstanceRefreshTasks": Vec::from_iter(group.refresh.map(|status| json!({"Status": status})))})
}

fn configuration_tags(group: &FakeGroup) -> Vec<Value> {
    group.configuration_tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect()
}

fn versions(group: &FakeGroup) -> Value {
    let data = json!({"InstanceType": group.types[0], "SystemDisk": {"Size": 100}, "SpotStrategy": spot_strategy(group), "Tags": {"InstanceTag": configuration_tags(group)}});
    let all = json!([{"VersionNumber": version(group.revision), "LaunchTemplateData": data}, {"VersionNumber": 1, "LaunchTemplateData": {"InstanceType": "gone"}}]);
    json!({"LaunchTemplateVersionSets": {"LaunchTemplateVersionSet": all}})
}

fn activity(activity: &super::model::Activity) -> Value {
    let status = match activity.result {
        None => json!({"StatusCode": "InProgress"}),
        Some(true) => json!({"StatusCode": "Successful"}),
        Some(false) => {
            json!({"StatusCode": "Failed", "ErrorCode": "OperationDenied.NoStock", "ErrorMessage": NO_STOCK})
        }
    };
    status.with(json!({"ScalingActivityId": activity.id, "TotalCapacity": activity.target.to_string()}))
}

/// The instance types have AWS's names, so that one test serves both clouds.
fn instance_type(name: &str) -> Option<Value> {
    let (cpus, memory, gpus, architecture) = match name {
        "m5.xlarge" => (4, 16.0, 0, "X86"),
        "c5.2xlarge" => (8, 16.0, 0, "X86"),
        "r5.large" => (2, 16.0, 0, "X86"),
        "m6g.large" => (2, 8.0, 0, "ARM"),
        "m6g.xlarge" => (4, 16.0, 0, "ARM"),
        "g4dn.xlarge" => (4, 16.0, 1, "X86"),
        _ => return None,
    };
    Some(
        json!({"InstanceTypeId": name, "CpuCoreCount": cpus, "MemorySize": memory, "GPUAmount": gpus, "GPUSpec": "", "CpuArchitecture": architecture}),
    )
}
