//! Kubernetes' CEL functions on quantities.

use cel::{
    DeclarationError, Env, ExecutionError, add_member_overload, add_overload,
    common::types::{CelBool, CelDouble, CelInt, CelString},
};

use crate::api::Quantity;

/// A quantity in thousandths. Unlike one in a resource, it may be negative.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Amount(pub i128);

opaque_value!(Amount, "kubernetes.Quantity");

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    add_overload!(env, fn quantity: (CelString) -> Result<Amount>)?;
    add_overload!(env, fn is_quantity: (CelString) -> CelBool)?;
    add_overload!(env, fn sign: (Amount) -> CelInt)?;
    add_member_overload!(env, fn compare_to: (Amount, Amount) -> CelInt)?;
    add_member_overload!(env, fn is_greater_than: (Amount, Amount) -> CelBool)?;
    add_member_overload!(env, fn is_less_than: (Amount, Amount) -> CelBool)?;
    add_member_overload!(env, fn add: (Amount, Amount) -> Amount)?;
    add_member_overload!(env, fn add_units: (Amount, CelInt) -> Amount, name = "add")?;
    add_member_overload!(env, fn sub: (Amount, Amount) -> Amount)?;
    add_member_overload!(env, fn sub_units: (Amount, CelInt) -> Amount, name = "sub")?;
    add_member_overload!(env, fn is_integer: (Amount) -> CelBool)?;
    add_member_overload!(env, fn as_integer: (Amount) -> Result<CelInt>)?;
    add_member_overload!(env, fn as_approximate_float: (Amount) -> CelDouble)
}

fn quantity(text: &CelString<'_>) -> Result<Amount, ExecutionError> {
    let (sign, digits) = text.inner().strip_prefix('-').map_or((1, text.inner()), |digits| (-1, digits));
    let parsed =
        digits.parse::<Quantity>().map_err(|error| ExecutionError::function_error("quantity", error));
    parsed.map(|it| Amount(sign * it.thousandths()))
}

fn is_quantity(text: &CelString<'_>) -> CelBool {
    quantity(text).is_ok().into()
}

fn sign(this: &Amount) -> CelInt {
    (this.0.signum() as i64).into()
}

fn add(this: &Amount, other: &Amount) -> Amount {
    Amount(this.0.saturating_add(other.0))
}

fn sub(this: &Amount, other: &Amount) -> Amount {
    Amount(this.0.saturating_sub(other.0))
}

fn add_units(this: &Amount, units: &CelInt) -> Amount {
    add(this, &Amount(i128::from(*units.inner()) * 1000))
}

fn sub_units(this: &Amount, units: &CelInt) -> Amount {
    sub(this, &Amount(i128::from(*units.inner()) * 1000))
}

fn is_integer(this: &Amount) -> CelBool {
    as_integer(this).is_ok().into()
}

fn as_integer(this: &Amount) -> Result<CelInt, ExecutionError> {
    let whole = i64::try_from(this.0 / 1000).ok().filter(|_| this.0 % 1000 == 0);
    whole.map(CelInt::from).ok_or_else(|| ExecutionError::function_error("asInteger", "not a whole number"))
}

fn as_approximate_float(this: &Amount) -> CelDouble {
    (this.0 as f64 / 1000.0).into()
}
