//! Parses text into YAML or JSON documents, within limits on their depth and aliases.

use std::{cell::RefCell, fmt};

use anyhow::anyhow;
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess},
};
use serde_json::{Map, Value};
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, NonFiniteFloatPolicy, alias_limits, budget,
    budget::BudgetBreach, granit_parser::ErrorKind, options,
};

use super::packed::Json;

const MAX_DEPTH: usize = 100;
const MAX_ALIASES: usize = 50_000;
/// How many keys and values all the aliases of a file may stand for.
const MAX_ALIASED: usize = 1_000_000;

pub(super) fn parse(text: &str) -> anyhow::Result<Vec<Document>> {
    let documents = if text.trim_start().starts_with(['{', '[']) {
        let json: Result<Vec<_>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
        // YAML may start that way too. If it is neither, it was most likely meant as JSON.
        json.or_else(|error| match error.is_syntax().then(|| yaml(text)) {
            Some(Ok(documents)) => Ok(documents),
            Some(Err(other)) => Err(broken_limit(&other).unwrap_or_else(|| error.to_string())),
            None => Err(error.to_string()),
        })
    } else {
        yaml(text).map_err(|error| broken_limit(&error).unwrap_or_else(|| describe_yaml_error(&error)))
    };
    documents.map_err(|error| {
        let is_template =
            text.lines().any(|line| line.trim_start().starts_with("{{") || line.contains(": {{"));
        let hint =
            if is_template { "; if this is a Helm template, pipe `helm template` into `-f -`" } else { "" };
        anyhow!("{error}{hint}")
    })
}

fn yaml(text: &str) -> Result<Vec<Document>, Error> {
    // Without aliases a file cannot hold more than its length.
    let most = 2 * text.len() + MAX_ALIASED;
    let options = options! {
        budget: budget! {
            max_depth: MAX_DEPTH,
            max_aliases: MAX_ALIASES,
            enforce_alias_anchor_ratio: false,
            max_merge_keys: MAX_ALIASES,
            max_documents: most,
            max_events: most,
            max_nodes: most,
            max_total_scalar_bytes: text.len() + (64 << 20),
        },
        alias_limits: alias_limits! { max_total_replayed_events: MAX_ALIASED },
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        legacy_octal_numbers: true,
        // A commit's short hash can look like a number that is too large.
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
        // The lines around an error may hold a secret.
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options)
}

/// The limit that the text is over, if that is what the error is about.
fn broken_limit(error: &Error) -> Option<String> {
    match error {
        Error::AliasError { error, .. } => broken_limit(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. }
        | Error::AliasReplayStackDepthExceeded { .. } => Some(too_deep()),
        // The parser looks ahead, and so can reach its own limit on nesting first.
        Error::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(error) => {
                matches!(error.kind(), ErrorKind::RecursionLimitExceeded).then(too_deep)
            }
            _ => None,
        },
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. } => Some(
            "it has more YAML aliases, or they stand for more, than the limit allows: write them out".into(),
        ),
        _ => None,
    }
}

fn describe_yaml_error(error: &Error) -> String {
    let mut cause = error;
    while let Error::AliasError { error, .. } = cause {
        cause = error;
    }
    match cause {
        // The message is from `Nested`, and already names the cause and the fix.
        Error::Message { .. } => error.to_string(),
        _ => format!("it is not valid YAML or JSON: {error}"),
    }
}

fn too_deep() -> String {
    format!("it is nested deeper than the limit of {MAX_DEPTH} levels: check its brackets and indentation")
}

/// A value without nulls, which mean "unset" in Kubernetes, and without `managedFields`, which is most of a dump.
pub(super) struct Document {
    /// The document, in which the list that `items` holds is empty.
    pub outline: Json,
    /// The document's own items if it is a list, or else those of its field `items`. Each is packed as soon as it has
    /// been read, so that a dump is never in memory as one tree.
    pub items: Vec<Json>,
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = RefCell::default();
        let outline = Nested { depth: 0, items: Some(&items) }.deserialize(deserializer)?;
        Ok(Self { outline: Json::of(&outline), items: items.into_inner() })
    }
}

/// Reads a value at some depth.
#[derive(Clone, Copy)]
struct Nested<'a> {
    depth: usize,
    /// Where the items go if the value is a list. `None` keeps them in the value.
    items: Option<&'a RefCell<Vec<Json>>>,
}

impl Nested<'_> {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        let deeper = Self { depth: self.depth + 1, items: None };
        (self.depth < MAX_DEPTH).then_some(deeper).ok_or_else(|| E::custom(too_deep()))
    }
}

impl<'de> DeserializeSeed<'de> for Nested<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> de::Visitor<'de> for Nested<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("YAML or JSON")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str));

    /// `2.0` and `1e3` are whole numbers to Kubernetes.
    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(if number.fract() == 0.0 && number.abs() < 1e15 { (number as i64).into() } else { number.into() })
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let (deeper, mut kept) = (self.deeper()?, Vec::new());
        while let Some(item) = items.next_element_seed(deeper)? {
            match self.items {
                _ if item.is_null() => {}
                Some(packed) => packed.borrow_mut().push(Json::of(&item)),
                None => kept.push(item),
            }
        }
        Ok(kept.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let (deeper, mut kept) = (self.deeper()?, Map::new());
        while let Some(key) = entries.next_key::<String>()? {
            if key == "managedFields" {
                entries.next_value::<IgnoredAny>()?;
                continue;
            }
            let items = self.items.filter(|_| self.depth == 0 && key == "items");
            let value = match entries.next_value_seed(Nested { items, ..deeper })? {
                // A volume without a source is still an emptyDir.
                Value::Null if key == "emptyDir" => Map::new().into(),
                value => value,
            };
            // Charts often repeat a label, which is harmless while they agree.
            if kept.get(&key).is_some_and(|earlier| *earlier != value) {
                let hint = if self.depth == 0 { "put a line with --- between objects" } else { "keep one" };
                return Err(de::Error::custom(format!(
                    "{key:?} is given twice, with different values: {hint}"
                )));
            }
            kept.extend((!value.is_null()).then_some((key, value)));
        }
        Ok(kept.into())
    }
}
