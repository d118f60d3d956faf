//! Kubernetes resource quantities: parsing, printing and their schema.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_with::SerializeDisplay;

/// A Kubernetes quantity that is not negative, such as `500m`, `16Gi` or `4`.
///
/// The value is held in thousandths, rounded up. As in Kubernetes, a value that is too large is capped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay)]
pub struct Quantity {
    millis: u128,
}

pub(super) const PATTERN: &str =
    r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$";
pub(super) const ADVICE: &str = "write a number with an optional suffix, such as 4, 500m, 16Gi or 16G";
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const MAX_MILLIS: u128 = i64::MAX as u128 * 1000;

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a quantity: {advice}", advice = respelt(.0).unwrap_or(ADVICE.into()))]
pub struct InvalidQuantity(String);

/// Says how to write a size such as `16GB` or `512 mib`.
fn respelt(text: &str) -> Option<String> {
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    millis(number)?;
    let suffix = suffix.trim();
    if scale(suffix).is_some() {
        return Some(format!("write {number}{suffix}"));
    }
    let suffix = suffix.to_ascii_uppercase();
    let index = BINARY.iter().position(|binary| suffix.starts_with(&binary[..1]))?;
    let (binary, decimal) = (BINARY[index], DECIMAL[index + 4]);
    match &suffix[1..] {
        "I" | "IB" => Some(format!("write {number}{binary}")),
        "" | "B" => Some(format!("write {number}{binary} or {number}{decimal}")),
        _ => None,
    }
}

impl Quantity {
    pub fn from_millis(millis: i64) -> Self {
        Self { millis: millis.max(0).unsigned_abs().into() }
    }

    pub fn from_units(units: i64) -> Self {
        Self { millis: u128::from(units.max(0).unsigned_abs()) * 1000 }
    }

    pub fn millis(self) -> i64 {
        self.millis.try_into().unwrap_or(i64::MAX)
    }

    /// Like [`millis`](Self::millis), for amounts that need more than 64 bits.
    pub(crate) fn thousandths(self) -> i128 {
        self.millis.cast_signed()
    }

    /// The value in whole units, rounded up.
    pub fn units(self) -> i64 {
        self.millis.div_ceil(1000).try_into().unwrap_or(i64::MAX)
    }
}

impl FromStr for Quantity {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match millis(text.strip_prefix('+').unwrap_or(text)) {
            Some(millis) => Ok(Self { millis: millis.min(MAX_MILLIS) }),
            None => Err(InvalidQuantity(text.to_owned())),
        }
    }
}

fn millis(text: &str) -> Option<u128> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = text.split_at(end.unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let (factor, exponent) = scale(suffix)?;
    let fraction = &fraction[..fraction.len().min(18)];
    let digits = whole
        .bytes()
        .chain(fraction.bytes())
        .fold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
    let exponent = exponent + 3 - fraction.len() as i32;
    let power = 10u128.saturating_pow(exponent.unsigned_abs());
    let value = digits.saturating_mul(factor);
    Some(if exponent < 0 { value.div_ceil(power) } else { value.saturating_mul(power) })
}

/// A suffix as a binary factor and a power of ten.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    if let Some(index) = BINARY.iter().position(|known| *known == suffix) {
        return Some((1 << (10 * (index + 1)), 0));
    }
    if let Some(index) = DECIMAL.iter().position(|known| *known == suffix) {
        return Some((1, 3 * index as i32 - 9));
    }
    let exponent: i64 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((1, exponent.clamp(-100, 100) as i32))
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.millis.is_multiple_of(1000) {
            return write!(f, "{}m", self.millis);
        }
        let units = self.millis / 1000;
        match (units.trailing_zeros() as usize / 10).min(BINARY.len()) {
            steps if steps > 0 && units >= 1 << 20 => {
                write!(f, "{}{}", units >> (10 * steps), BINARY[steps - 1])
            }
            _ => write!(f, "{units}"),
        }
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrNumber)
    }
}

struct TextOrNumber;

impl de::Visitor<'_> for TextOrNumber {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity, such as 4, 500m or 16Gi")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true, "minimum": 0, "maxLength": 64, "pattern": PATTERN})
    }
}
