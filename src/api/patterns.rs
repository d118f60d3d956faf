//! Gives a plain message to each field of a CRD that has a pattern.
//!
//! For a `pattern`, the API server prints the regular expression. A CEL rule that matches the same expression admits
//! the same values, and has a message of its own.

use serde_json::{Map, Value, json};

use super::{
    duration, quantity,
    validation::{BAD_NAME, BAD_VALUE, LABEL_KEY, LABEL_VALUE, OBJECT_NAME},
};

const RULES: &str = "x-kubernetes-validations";
/// Starts a rule for a field that may be a number. Kubernetes 1.30 prices `type(self) == int` as a comparison of the
/// longest possible strings, and would refuse the CRD.
const OR_NUMBER: &str = "type(self) in [int] || ";
/// The API server estimates a rule's cost from `maxLength`. No pattern admits more characters than this.
const LONGEST: usize = 1000;

/// The patterns that many fields share, each with the most characters that it admits and its message.
const SHARED: [(&str, usize, &str); 4] = [
    (duration::PATTERN, duration::MAX_LENGTH, duration::ADVICE),
    (
        LABEL_KEY,
        317,
        "must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional prefix such as example.com/",
    ),
    (LABEL_VALUE, 63, BAD_VALUE),
    (OBJECT_NAME, 253, BAD_NAME),
];

/// An example for each field that has a pattern of its own.
fn example(field: &str) -> Option<&'static str> {
    Some(match field {
        "address" => "provider.kube-system:8086",
        "assumeRoleExternalId" => "a-shared-word, with no spaces",
        "autoScalingGroup" => "workers: its name, and not its ARN",
        "clusterName" => "prod",
        "cron" => "\"0 9 * * 1-5\": minute, hour, day, month and weekday",
        "file" => "check_ntp.sh: a file's name, without its folder",
        "groupID" => "sg-0123abcd",
        "iamRoleArnToAssume" => "arn:aws:iam::123456789012:role/name",
        "maxUnhealthy" => "3 or 20%, up to 100%",
        "name" => "kube-proxy, with at most 63 characters",
        "path" => "/healthz, in ASCII with no spaces",
        "port" => "80 or http",
        "queue" => "prod-interruptions: its name, and not its URL",
        "reason" => "DiskFailed: one word of letters and digits",
        "region" => "us-east-1 or cn-hangzhou",
        "scalingGroupID" => "asg-bp14wlu85wrpchm0",
        "targetGroupARN" => {
            "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/web/0123456789abcdef"
        }
        "targetGroupName" => "web-1, with at most 32 characters",
        "timeZone" => "Europe/Berlin, an IANA name",
        "version" => "8.0.0, with three numbers",
        "vpcID" => "vpc-0123abcd",
        _ => return None,
    })
}

/// Replaces the patterns in a schema, at every depth, with rules that have plain messages.
pub(crate) fn explain_patterns(schema: &mut Value) {
    visit(schema, "", false);
}

fn visit(schema: &mut Value, field: &str, is_repeated: bool) {
    let Some(keywords) = schema.as_object_mut() else { return };
    match keywords.get("pattern").and_then(Value::as_str).map(str::to_owned) {
        Some(pattern) if pattern == quantity::PATTERN => explain_suffixes(keywords),
        // Older API servers ignore `maxLength` here, and find that matching many such values costs too much.
        Some(_) if is_repeated && keywords.contains_key("x-kubernetes-int-or-string") => {}
        Some(pattern) => replace_pattern(keywords, &pattern, field),
        None => {}
    }
    for (keyword, nested) in keywords {
        match (keyword.as_str(), nested) {
            ("properties", Value::Object(properties)) => {
                properties.iter_mut().for_each(|(name, nested)| visit(nested, name, is_repeated));
            }
            ("items" | "additionalProperties", nested) => visit(nested, field, true),
            _ => {}
        }
    }
}

fn replace_pattern(keywords: &mut Map<String, Value>, pattern: &str, field: &str) {
    let (length, message) = match (SHARED.iter().find(|(shared, ..)| *shared == pattern), example(field)) {
        (Some((_, length, message)), _) => (*length, (*message).to_owned()),
        (None, Some(example)) => (LONGEST, format!("must look like {example}")),
        (None, None) => return,
    };
    let number = if keywords.contains_key("x-kubernetes-int-or-string") { OR_NUMBER } else { "" };
    let matches = format!("{number}self.matches(r'{pattern}')");
    let mut rules = vec![json!({"rule": matches, "message": message})];
    // The field's other rules expect a value that matches, and would add a misleading error.
    if let Some(Value::Array(others)) = keywords.remove(RULES) {
        rules.extend(others.into_iter().map(|mut other| {
            other["rule"] =
                format!("!({matches}) || ({})", other["rule"].as_str().unwrap_or_default()).into();
            other
        }));
    }
    keywords.remove("pattern");
    keywords.entry("maxLength").or_insert(length.into());
    keywords.insert(RULES.into(), rules.into());
}

/// A rule cannot afford to match quantities, but it can test their ends. So the pattern lets the usual wrong suffixes
/// pass, and a rule refuses them.
fn explain_suffixes(keywords: &mut Map<String, Value>) {
    const WRONG: [&str; 11] = ["B", "b", "I", "K", "g", "t", "s", "ki", "mi", "gi", "ti"];
    let is_wrong = WRONG.map(|suffix| format!("self.endsWith('{suffix}')")).join(" || ");
    let rule = json!({"rule": format!("{OR_NUMBER}!({is_wrong})"), "message": quantity::ADVICE});
    keywords.insert("pattern".into(), format!("{}|({})$", quantity::PATTERN, WRONG.join("|")).into());
    if let Some(rules) = keywords.entry(RULES).or_insert(json!([])).as_array_mut() {
        rules.push(rule);
    }
}
