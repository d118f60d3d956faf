//! Interned labels, and the selectors that match them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::Symbol;
use crate::api::{LabelOperator, LabelSelector};

/// Labels, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Vec<(Symbol, Symbol)>);

impl Labels {
    pub(crate) const NONE: &Self = &Self(Vec::new());

    pub fn get(&self, key: &Symbol) -> Option<&Symbol> {
        self.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    /// Like [`get`](Self::get), for a key that is not interned.
    pub fn named(&self, key: &str) -> Option<&Symbol> {
        self.iter().find(|(known, _)| known.as_str() == key).map(|(_, value)| value)
    }

    pub fn set(&mut self, key: Symbol, value: Symbol) {
        match self.0.binary_search_by(|(known, _)| known.cmp(&key)) {
            Ok(index) => self.0[index].1 = value,
            Err(index) => self.0.insert(index, (key, value)),
        }
    }

    pub(super) fn are_those_of(&self, map: &BTreeMap<String, String>) -> bool {
        let stated = map.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        self.iter().map(|(key, value)| (key.as_str(), value.as_str())).eq(stated)
    }

    pub fn addresses(&self) -> impl Iterator<Item = (usize, usize)> {
        self.iter().map(|(key, value)| (key.address(), value.address()))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Symbol, &Symbol)> {
        self.0.iter().map(|(key, value)| (key, value))
    }
}

impl<K: Into<Symbol>, V: Into<Symbol>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        let mut labels = Self(Vec::with_capacity(pairs.size_hint().0));
        pairs.for_each(|(key, value)| labels.set(key.into(), value.into()));
        labels
    }
}

impl From<&BTreeMap<String, String>> for Labels {
    fn from(map: &BTreeMap<String, String>) -> Self {
        Self(map.iter().map(|(key, value)| (key.as_str().into(), value.as_str().into())).collect())
    }
}

/// Encodes a label that may have any of several values on a new node, as in `{a,b}`. A real label value cannot contain
/// a brace.
pub(crate) fn one_of<'a>(values: impl IntoIterator<Item = &'a str>) -> Option<String> {
    match &Vec::from_iter(BTreeSet::from_iter(values))[..] {
        [] => None,
        [only] => Some((*only).into()),
        all => Some(format!("{{{}}}", all.join(","))),
    }
}

/// The values that [`one_of`] encoded, or `None` for an ordinary single value.
pub(crate) fn alternatives(value: &str) -> Option<impl Iterator<Item = &str>> {
    Some(value.strip_prefix('{')?.strip_suffix('}')?.split(','))
}

/// A label selector. All of its requirements must be met, so an empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub(crate) fn nothing() -> Self {
        Self(vec![Requirement { key: Symbol::default(), operator: Operator::In(Vec::new()) }])
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.first_unmet(labels).is_none()
    }

    /// The labels to index this selector under, as the addresses of key and value. Anything that the selector matches
    /// has at least one of them. `None` if the selector has no `In` requirement.
    pub(crate) fn index_labels(&self) -> Option<impl Iterator<Item = (usize, usize)>> {
        // Search from the end, where narrowing a selector puts its most selective requirement.
        self.0.iter().rev().find_map(|Requirement { key, operator }| match operator {
            Operator::In(values) => Some(values.iter().map(|value| (key.address(), value.address()))),
            _ => None,
        })
    }

    pub(crate) fn first_unmet(&self, labels: &Labels) -> Option<&Requirement> {
        self.0.iter().find(|requirement| !requirement.operator.admits(labels.get(&requirement.key)))
    }
}

impl From<&LabelSelector> for Selector {
    fn from(selector: &LabelSelector) -> Self {
        let symbol = |text: &String| Symbol::from(text.as_str());
        let labels =
            selector.match_labels.iter().map(|(key, value)| Requirement::equal(symbol(key), symbol(value)));
        let expressions = selector.match_expressions.iter().map(|expression| {
            let values = expression.values.iter().map(symbol).collect();
            let operator = match expression.operator {
                LabelOperator::In => Operator::In(values),
                LabelOperator::NotIn => Operator::NotIn(values),
                LabelOperator::Exists => Operator::Exists,
                LabelOperator::DoesNotExist => Operator::DoesNotExist,
            };
            Requirement { key: symbol(&expression.key), operator }
        });
        Self(labels.chain(expressions).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: Symbol,
    pub operator: Operator,
}

impl Requirement {
    pub(crate) fn equal(key: Symbol, value: Symbol) -> Self {
        Self { key, operator: Operator::In(vec![value]) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    In(Vec<Symbol>),
    NotIn(Vec<Symbol>),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
}

impl Operator {
    /// The value of an `In` that lists exactly one.
    pub(crate) fn only_value(&self) -> Option<&Symbol> {
        match self {
            Self::In(values) if values.len() == 1 => values.first(),
            _ => None,
        }
    }

    pub(crate) fn admits(&self, value: Option<&Symbol>) -> bool {
        if let Some(mut all) = value.and_then(|value| alternatives(value)) {
            return all.all(|value| self.admits(Some(&value.into())));
        }
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => value.is_some_and(|value| values.contains(value)),
            Self::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Above(bound) => number().is_some_and(|number| number > *bound),
            Self::Below(bound) => number().is_some_and(|number| number < *bound),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.operator {
            Operator::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
            Operator::In(values) => write!(f, "{key} in ({})", values.join(",")),
            Operator::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            Operator::Above(bound) => write!(f, "{key}>{bound}"),
            Operator::Below(bound) => write!(f, "{key}<{bound}"),
        }
    }
}
