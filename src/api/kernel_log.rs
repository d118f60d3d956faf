//! A probe's rules for the kernel's log.

use garde::Validate;
use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    BuiltInRules, Duration,
    validation::{Pattern, positive, positive_rule, require, rule},
};

pub(super) static REASON: Pattern =
    Pattern::new("^[A-Za-z][A-Za-z0-9_]{0,127}$", "DiskFailed: one word of letters and digits");

pub(crate) const MAX_KERNEL_RULES: usize = 32;
/// Every agent holds each compiled pattern in memory.
const MAX_COMPILED_BYTES: usize = 256 << 10;
const NEEDS_RULES: &str = "set builtIn, rules or both";

/// A check of the kernel's log, which the agent reads. With a condition, the probe fails once a record matches. Without one, each match is an event on the node.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rule("has(self.builtIn) || (has(self.rules) && size(self.rules) > 0)", NEEDS_RULES)))]
pub struct KernelLog {
    /// A set of rules that comes with Tidegate. Each set but Events also sets the default conditionType, which is the set's name.
    #[garde(custom(|it: &Option<_>, _| require(it.is_some() || !self.rules.is_empty(), NEEDS_RULES)))]
    pub built_in: Option<BuiltInRules>,
    /// Rules of your own. They are tried in order, before the built-in ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = MAX_KERNEL_RULES))]
    pub rules: Vec<KernelRule>,
    /// The probe passes again once no record has matched for this long. By default it fails until the machine reboots.
    #[garde(inner(custom(positive)))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub clear_after: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct KernelRule {
    /// The reason of the condition or the event.
    #[garde(custom(REASON.rule()))]
    #[schemars(pattern(REASON.pattern))]
    pub reason: String,
    /// A regular expression, which may match any part of one record's text. Start it with ^ if a remediation follows, because records can quote text that pods choose.
    #[garde(length(min = 1, max = 1024), custom(compiles))]
    pub pattern: String,
}

impl KernelLog {
    /// Each rule's reason and pattern, in the order in which they are tried.
    pub fn all_rules(&self) -> impl Iterator<Item = (&str, &str)> {
        let own = self.rules.iter().map(|rule| (rule.reason.as_str(), rule.pattern.as_str()));
        own.chain(self.built_in.into_iter().flat_map(|set| set.rules().iter().map(|it| (it.0, it.1))))
    }
}

/// The kernel escapes every byte that is not ASCII, so a pattern needs none of Unicode's large tables.
pub(crate) fn compile_kernel_pattern(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern).unicode(false).size_limit(MAX_COMPILED_BYTES).build()
}

fn compiles(pattern: &str, _: &()) -> garde::Result {
    let regex = compile_kernel_pattern(pattern).map_err(|error| {
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
        garde::Error::new(format!("must be a regular expression: {cause}"))
    })?;
    require(!regex.is_match(b""), "matches every record: write the text to look for")
}
