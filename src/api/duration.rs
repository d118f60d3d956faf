//! Durations as users write them in a spec.

use std::{borrow::Cow, fmt, str::FromStr, time};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// A Go-style duration that is not negative, such as `90s` or `1h30m`.
///
/// Unlike kube's type, it prints `5m` as `5m` and its schema refuses other text.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, DeserializeFromStr, SerializeDisplay,
)]
pub struct Duration(time::Duration);

/// The bounds on digits and terms keep any sum within the 292 years that Go, and so CEL, can hold.
pub(super) const PATTERN: &str =
    r"^(0|([0-9]{1,5}(\.[0-9]{1,9})?h|[0-9]{1,7}(\.[0-9]{1,9})?(ns|us|ms|s|m)){1,6})$";
pub(super) const MAX_LENGTH: usize = 48;
pub(super) const ADVICE: &str =
    "write a number and a unit (h, m, s or ms), such as 90s or 1h30m; a day is 24h";

const UNITS: [(&str, u128); 6] = [
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

/// Units that people write, and that Go and Kubernetes do not know.
const OTHER_UNITS: [(&[&str], u128); 5] = [
    (&["w", "week", "weeks"], 7 * 24 * UNITS[0].1),
    (&["d", "day", "days"], 24 * UNITS[0].1),
    (&["hr", "hrs", "hour", "hours"], UNITS[0].1),
    (&["min", "mins", "minute", "minutes"], UNITS[1].1),
    (&["sec", "secs", "second", "seconds"], UNITS[2].1),
];

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration: {advice}", advice = advice(.0))]
pub struct InvalidDuration(String);

/// Says how to write the text, if it is clear what was meant.
fn advice(text: &str) -> String {
    let other = |unit: &str| OTHER_UNITS.iter().find(|(names, _)| names.contains(&unit)).map(|it| it.1);
    match read(&text.replace(' ', ""), |unit| scale(unit).or_else(|| other(unit))) {
        Some(meant) => format!("write {meant}"),
        None => ADVICE.into(),
    }
}

impl Duration {
    pub const ZERO: Self = Self::millis(0);

    pub const fn millis(millis: u64) -> Self {
        Self(time::Duration::from_millis(millis))
    }

    pub const fn seconds(seconds: u64) -> Self {
        Self(time::Duration::from_secs(seconds))
    }

    pub const fn minutes(minutes: u64) -> Self {
        Self::seconds(minutes * 60)
    }

    pub const fn get(self) -> time::Duration {
        self.0
    }
}

impl From<time::Duration> for Duration {
    fn from(duration: time::Duration) -> Self {
        Self(duration)
    }
}

impl FromStr for Duration {
    type Err = InvalidDuration;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let duration = if text == "0" { Some(Self::ZERO) } else { read(text, scale) };
        duration.ok_or_else(|| InvalidDuration(text.to_owned()))
    }
}

/// The nanoseconds in a unit.
fn scale(unit: &str) -> Option<u128> {
    UNITS.iter().find(|(name, _)| *name == unit).map(|(_, scale)| *scale)
}

fn read(mut text: &str, scale: impl Fn(&str) -> Option<u128>) -> Option<Duration> {
    let mut total = 0u128;
    loop {
        let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(rest.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
        total = total.checked_add(digits.checked_mul(scale(unit)?)? / divisor)?;
        if rest.is_empty() {
            return Some(Duration(time::Duration::from_nanos(i64::try_from(total).ok()?.unsigned_abs())));
        }
        text = rest;
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0.as_nanos();
        if left == 0 {
            return f.write_str("0s");
        }
        for (unit, scale) in UNITS {
            if left >= scale {
                write!(f, "{}{unit}", left / scale)?;
                left %= scale;
            }
        }
        Ok(())
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": MAX_LENGTH, "pattern": PATTERN})
    }
}
