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

/// A check of the node's kernel log, which Tidegate's agent reads if the
/// chart's agent.kernelLog is true. A probe with a node condition, from
/// conditionType or builtIn, fails as soon as a log record matches a rule. In a
/// probe without a condition, a match only raises an event on the node.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rule("has(self.builtIn) || (has(self.rules) && size(self.rules) > 0)", NEEDS_RULES)))]
pub struct KernelLog {
    /// The name of a set of kernel log rules that comes with Tidegate. Every set
    /// except Events is also the probe's default conditionType. Set builtIn, rules
    /// or both.
    ///
    /// Events reports OOM kills, hung tasks, I/O errors and similar records as
    /// events. KernelDeadlock matches a hung docker task. ReadonlyFilesystem
    /// matches a file system that is remounted read-only. XfsShutdown matches the
    /// shutdown of an XFS file system. CperHardwareErrorFatal matches a fatal
    /// hardware error. GPUFault matches NVIDIA and AMD faults after which a GPU
    /// needs a reset or a repair.
    #[garde(custom(|it: &Option<_>, _| require(it.is_some() || !self.rules.is_empty(), NEEDS_RULES)))]
    pub built_in: Option<BuiltInRules>,
    /// Your own rules for the kernel log, at most 32. The rules are tried in order,
    /// before any built-in rules, and the first rule that matches a record counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = MAX_KERNEL_RULES))]
    pub rules: Vec<KernelRule>,
    /// How long no kernel log record must match before a failing probe passes
    /// again, such as 30m. By default the probe fails until the machine reboots.
    #[garde(inner(custom(positive)))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub clear_after: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct KernelRule {
    /// The reason that the node condition or the event gets when this rule matches,
    /// such as TaskHung.
    #[garde(custom(REASON.rule()))]
    #[schemars(pattern(REASON.pattern))]
    pub reason: String,
    /// A regular expression, in the syntax of Rust's regex crate, that may match
    /// any part of one kernel log record. Start the pattern with ^ if the probe has
    /// a remediation, because a record can quote text that a pod chose. An invalid
    /// pattern makes the whole policy Stalled.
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
