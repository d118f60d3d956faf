//! The CEL selectors of classes and requests, and a cache of the devices that they select.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use super::{SliceContent, cel::Program};
use crate::model::Interned;

/// A slice remembers the results of this many selectors.
const CACHED_SELECTORS: usize = 64;
/// What compiling one byte of an expression counts as. A step takes some tens of nanoseconds.
const STEPS_PER_BYTE: usize = 200;

/// A CEL expression. It is compiled when it is first needed, and then only once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeviceSelector(Interned<Expression>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Expression {
    text: String,
    program: Cached<OnceLock<Result<Program, Arc<str>>>>,
}

/// Something that is worked out from its holder, and so takes no part in comparing it.
#[derive(Default)]
pub(crate) struct Cached<T>(T);

/// The results of selectors on one slice. They last as long as the slice's devices stay the same, so a pass evaluates
/// only what is new.
pub(super) type SelectionCache = Cached<Mutex<Vec<(DeviceSelector, Selection)>>>;

/// The devices of a slice that selectors accept, with a bit for each.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    pub selected: u128,
    /// The devices on which a selector has no answer.
    pub failed: u128,
    /// Why it has none on the first of them.
    pub error: Option<Arc<str>>,
}

/// The work would take more steps than are left.
pub(crate) struct OutOfSteps;

impl From<String> for DeviceSelector {
    fn from(text: String) -> Self {
        Self(Interned::new(Expression { text, program: Cached::default() }))
    }
}

impl SliceContent {
    /// Applies selectors in turn, each to the devices among `devices` that those before it have accepted.
    pub(crate) fn select<'s>(
        &self,
        devices: u128,
        selectors: impl Iterator<Item = &'s DeviceSelector>,
        steps: &mut usize,
    ) -> Result<Selection, OutOfSteps> {
        let all = u128::MAX.checked_shr(u128::BITS - self.devices.len() as u32).unwrap_or(0);
        let mut result = Selection { selected: devices & all, ..Selection::default() };
        for selector in selectors {
            if result.selected == 0 {
                break;
            }
            let own = self.cached(selector, steps)?;
            if own.failed & result.selected != 0 {
                result.failed |= own.failed & result.selected;
                result.error = result.error.or(own.error);
            }
            result.selected &= own.selected;
        }
        Ok(result)
    }

    fn cached(&self, selector: &DeviceSelector, steps: &mut usize) -> Result<Selection, OutOfSteps> {
        if let Some((_, known)) = self.selections.0.lock().iter().find(|(known, _)| known == selector) {
            return Ok(known.clone());
        }
        let selection = self.evaluate(&selector.0, steps)?;
        let mut cache = self.selections.0.lock();
        if cache.len() >= CACHED_SELECTORS {
            cache.remove(0);
        }
        cache.push((selector.clone(), selection.clone()));
        Ok(selection)
    }

    fn evaluate(&self, expression: &Expression, steps: &mut usize) -> Result<Selection, OutOfSteps> {
        if expression.program.0.get().is_none() {
            OutOfSteps::spend(steps, expression.text.len() * STEPS_PER_BYTE)?;
        }
        let program = expression.program.0.get_or_init(|| Program::compile(&expression.text));
        let (mut selection, mut verdict) = (Selection::default(), Ok(false));
        for (index, device) in self.devices.iter().enumerate() {
            let before = index.checked_sub(1).map(|before| &self.devices[before]);
            if before.is_none_or(|before| !Program::sees_alike(before, device)) {
                verdict = match program {
                    Ok(program) => program.selects(&self.driver, device, steps)?,
                    Err(error) => Err(error.clone()),
                };
            }
            match &verdict {
                Ok(is_selected) => selection.selected |= u128::from(*is_selected) << index,
                Err(error) => {
                    selection.failed |= 1 << index;
                    selection.error.get_or_insert_with(|| error.clone());
                }
            }
        }
        Ok(selection)
    }
}

impl OutOfSteps {
    /// Takes `cost` from `steps`. If too few are left, it takes them all.
    pub(crate) fn spend(steps: &mut usize, cost: usize) -> Result<(), Self> {
        let left = steps.checked_sub(cost);
        *steps = left.unwrap_or(0);
        left.map(drop).ok_or(Self)
    }
}

impl<T> PartialEq for Cached<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Cached<T> {}

impl<T> Hash for Cached<T> {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl<T> fmt::Debug for Cached<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
