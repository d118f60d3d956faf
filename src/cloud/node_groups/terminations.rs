//! Remembers which machines a cloud was asked to terminate, until its listing shows the result.

use std::{collections::BTreeMap, time::Duration};

use chrono::Utc;
use serde::{Deserialize, Serialize};

use crate::{
    api::Time,
    cloud::node_groups::{ProviderError, Result},
    model::{Group, InstanceState},
};

/// How long a call whose reply never came may still take effect.
pub(crate) const IN_DOUBT_FOR: Duration = Duration::from_secs(10);
/// How long a provider may go on listing a machine as running after it has agreed to terminate it.
const LISTING_LAG: Duration = Duration::from_secs(300);

/// A group's pending terminations, by instance id. Asking twice could lower its size twice.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Terminations(BTreeMap<String, Termination>);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Termination {
    /// Until this time, an unconfirmed termination is in doubt, and a confirmed one counts as leaving.
    until: Time,
    size_before: u32,
    is_confirmed: bool,
}

impl Terminations {
    /// Fails while a termination is in doubt. The group's size will settle the doubt, so no other call may change it.
    pub(crate) fn require_settled(&self) -> Result<()> {
        match self.0.iter().find(|(_, it)| !it.is_confirmed && Utc::now() < it.until) {
            Some((id, _)) => {
                Err(ProviderError::NotNow(format!("it is not known yet whether {id} is being ended")))
            }
            None => Ok(()),
        }
    }

    /// Records a termination before its call, which may take as long as `deadline`.
    pub(crate) fn begin(&mut self, group: &Group, instance: &str, deadline: Duration) {
        let termination = Termination {
            until: Utc::now() + deadline + IN_DOUBT_FOR,
            size_before: group.size,
            is_confirmed: false,
        };
        self.0.insert(instance.into(), termination);
    }

    pub(crate) fn conclude(&mut self, instance: &str, result: &Result<()>) {
        match (result, self.0.get_mut(instance)) {
            (Ok(()), Some(termination)) => termination.confirm(),
            (Err(ProviderError::Unknown(_)), Some(termination)) => {
                termination.until = termination.until.max(Utc::now() + IN_DOUBT_FOR)
            }
            _ => _ = self.0.remove(instance),
        }
    }

    /// Shows the terminated machines as leaving in a group that has just been read, and forgets finished terminations.
    pub(crate) fn apply(&mut self, group: &mut Group) {
        self.0.retain(|id, termination| {
            let Some(instance) = group.instances.iter_mut().find(|it| it.id == *id) else { return false };
            if !termination.is_confirmed
                && (group.size < termination.size_before || instance.state == InstanceState::Leaving)
            {
                termination.confirm();
            }
            let is_current = Utc::now() < termination.until;
            if is_current && instance.state != InstanceState::Leaving {
                group.awaiting_termination.insert(id.clone());
            }
            if is_current && termination.is_confirmed {
                instance.state = InstanceState::Leaving;
            }
            is_current
        });
    }
}

impl Termination {
    fn confirm(&mut self) {
        (self.is_confirmed, self.until) = (true, Utc::now() + LISTING_LAG);
    }
}
