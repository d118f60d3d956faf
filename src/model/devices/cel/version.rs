//! Kubernetes' CEL functions on semantic versions.

use cel::{
    DeclarationError, Env, ExecutionError, add_member_overload, add_overload,
    common::types::{CelBool, CelInt, CelString},
};

/// A version without its build metadata, which takes no part in comparisons.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(semver::Version);

opaque_value!(Version, "kubernetes.Semver");

impl Version {
    pub(super) fn parse(text: &str) -> Result<Self, ExecutionError> {
        let version =
            semver::Version::parse(text).map_err(|it| ExecutionError::function_error("semver", it))?;
        Ok(Self(semver::Version { build: semver::BuildMetadata::EMPTY, ..version }))
    }
}

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    add_overload!(env, fn strict: (CelString) -> Result<Version>, name = "semver")?;
    add_overload!(env, fn lenient: (CelString, CelBool) -> Result<Version>, name = "semver")?;
    add_overload!(env, fn is_strict: (CelString) -> CelBool, name = "isSemver")?;
    add_overload!(env, fn is_lenient: (CelString, CelBool) -> CelBool, name = "isSemver")?;
    add_member_overload!(env, fn compare_to: (Version, Version) -> CelInt)?;
    add_member_overload!(env, fn is_greater_than: (Version, Version) -> CelBool)?;
    add_member_overload!(env, fn is_less_than: (Version, Version) -> CelBool)?;
    add_member_overload!(env, fn major: (Version) -> CelInt)?;
    add_member_overload!(env, fn minor: (Version) -> CelInt)?;
    add_member_overload!(env, fn patch: (Version) -> CelInt)
}

fn strict(text: &CelString<'_>) -> Result<Version, ExecutionError> {
    Version::parse(text.inner())
}

/// With `normalizes`, a version may start with `v`, have leading zeroes, and lack its minor and patch numbers.
fn lenient(text: &CelString<'_>, normalizes: &CelBool) -> Result<Version, ExecutionError> {
    if !normalizes.inner() {
        return strict(text);
    }
    let text = text.inner().strip_prefix('v').unwrap_or(text.inner());
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let plain = |number: &str| number.parse::<u64>().map_or_else(|_| number.into(), |it| it.to_string());
    let mut numbers: Vec<String> = numbers.split('.').map(plain).collect();
    if suffix.is_empty() && numbers.len() < 3 {
        numbers.resize(3, "0".into());
    }
    Version::parse(&(numbers.join(".") + suffix))
}

fn is_strict(text: &CelString<'_>) -> CelBool {
    strict(text).is_ok().into()
}

fn is_lenient(text: &CelString<'_>, normalizes: &CelBool) -> CelBool {
    lenient(text, normalizes).is_ok().into()
}

fn major(this: &Version) -> CelInt {
    this.0.major.cast_signed().into()
}

fn minor(this: &Version) -> CelInt {
    this.0.minor.cast_signed().into()
}

fn patch(this: &Version) -> CelInt {
    this.0.patch.cast_signed().into()
}
