//! The administrator's rules on what each namespace's bindings may do.

use serde::Deserialize;
use wildmatch::WildMatch;

use super::TargetGroupBindingSpec;

/// By default, any namespace may bind any group, and none may assume a role.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Access(Option<Vec<AccessRule>>);

/// Each list holds patterns, in which `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct AccessRule {
    namespaces: Vec<String>,
    /// Names or ARNs.
    target_groups: Vec<String>,
    #[serde(default)]
    roles: Vec<String>,
    #[serde(default)]
    networking: bool,
}

fn lists(patterns: &[String], text: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern.trim()).matches(text))
}

impl Access {
    /// In the operator's namespace.
    pub const CONFIG_MAP: &str = "tidegate-access";
    pub const KEY: &str = "rules.yaml";

    /// Takes UTF-8, or UTF-16 with a byte order mark.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let value: serde_json::Value = serde_saphyr::from_str(&text)
            .map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())?;
        if !value.is_array() {
            return Err(
                "write a list of rules, such as - {namespaces: [shop], targetGroups: [shop-*]}".into()
            );
        }
        serde_path_to_error::deserialize(value)
            .map(|rules| Self(Some(rules)))
            .map_err(|error| error.to_string())
    }

    /// Why the binding is refused. A group that is only named passes a pattern for ARNs until its `arn` is known.
    pub fn refusal(
        &self,
        namespace: &str,
        spec: &TargetGroupBindingSpec,
        arn: Option<&str>,
    ) -> Option<String> {
        let (role, name) = (spec.iam_role_arn_to_assume.as_deref(), spec.group_name().unwrap_or_default());
        let refuse = |what: String, field: &str| {
            let map = Self::CONFIG_MAP;
            Some(format!(
                "namespace {namespace} may not {what}: an administrator must allow it under {field} in ConfigMap {map}"
            ))
        };
        let Some(rules) = &self.0 else {
            return role.and_then(|role| refuse(format!("assume role {role}"), "roles"));
        };
        let is_group = |pattern: &String| {
            let (pattern, arn) = (pattern.trim(), arn.or(spec.target_group_arn.as_deref()));
            match arn {
                _ if !pattern.starts_with("arn:") => WildMatch::new(pattern).matches(name),
                Some(arn) => WildMatch::new(pattern).matches(arn),
                None => pattern.split('/').nth(1).is_none_or(|part| WildMatch::new(part).matches(name)),
            }
        };
        let mut rules: Vec<_> = rules.iter().filter(|rule| lists(&rule.namespaces, namespace)).collect();
        let mut none_has = |allows: &dyn Fn(&AccessRule) -> bool| {
            rules.retain(|rule| allows(rule));
            rules.is_empty()
        };
        if none_has(&|rule| rule.target_groups.iter().any(is_group)) {
            refuse(format!("bind target group {name}"), "targetGroups")
        } else if let Some(role) = role.filter(|role| none_has(&|rule| lists(&rule.roles, role))) {
            refuse(format!("assume role {role}"), "roles")
        } else if spec.networking.is_some() && none_has(&|rule| rule.networking) {
            refuse("add security group rules".into(), "networking")
        } else {
            None
        }
    }
}
