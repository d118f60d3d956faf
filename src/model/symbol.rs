//! Interned values and strings, which are cheap to copy and compare.

use std::{
    borrow::Borrow,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::recent::Recent;

thread_local! {
    static SYMBOLS: Recent<String> = const { Recent::new() };
}

/// One shared copy of a value, compared and hashed by address, and freed with its last user.
pub(crate) type Interned<T> = internment::ArcIntern<T>;

/// An interned string. It compares by address but hashes by content, so that hashes survive a restart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Symbol(Interned<String>);

impl Symbol {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The string's memory address, as a key that is cheap to hash. The address identifies this text only while some
    /// copy of the symbol is alive.
    pub fn address(&self) -> usize {
        std::ptr::from_ref::<String>(&self.0).addr()
    }
}

impl Default for Symbol {
    fn default() -> Self {
        "".into()
    }
}

impl From<&str> for Symbol {
    fn from(text: &str) -> Self {
        Self(SYMBOLS.with(|recent| recent.intern_with(text, |known| known == text, || text.into())))
    }
}

impl From<String> for Symbol {
    fn from(text: String) -> Self {
        Self(Interned::new(text))
    }
}

impl Deref for Symbol {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl Borrow<str> for Symbol {
    fn borrow(&self) -> &str {
        self.as_str()
    }
}

impl Hash for Symbol {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Serialize for Symbol {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Symbol {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(SymbolVisitor)
    }
}

/// A serde visitor that interns straight from the input, without allocating a `String`.
struct SymbolVisitor;

impl de::Visitor<'_> for SymbolVisitor {
    type Value = Symbol;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<Symbol, E> {
        Ok(text.into())
    }
}
