//! What to register and deregister.

use super::{Roster, Standing};
use crate::model::{Healths, Target, TargetState};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    pub register: Vec<Target>,
    pub deregister: Vec<Target>,
    /// A leaving target that stays registered, because no target that stays is healthy.
    pub spared: Option<Target>,
}

impl Roster {
    /// `healths` holds only the targets that are this binding's to deregister.
    pub fn changes(&mut self, healths: &Healths) -> Changes {
        if self.gap.is_some() {
            return Changes::default();
        }
        let state =
            |target: &Target| healths.get(target).map_or(TargetState::Draining, |health| health.state);
        for (target, backend) in &mut self.backends {
            backend.has_own_health |= state(target) != TargetState::Healthy;
        }
        let standing = |wanted| {
            self.backends.iter().filter(move |(_, it)| it.standing == wanted).map(|(target, _)| target)
        };
        let is_covered = standing(Standing::Serving).any(|target| state(target) == TargetState::Healthy);
        // A registered one first, or two unhealthy ones would take turns.
        let best =
            standing(Standing::Leaving).max_by_key(|it| (state(it) != TargetState::Draining, state(it)));
        let spared = best.filter(|_| !is_covered);

        let is_kept = |target: &Target| {
            let standing = self.backends.get(target).map(|backend| backend.standing);
            spared == Some(target) || matches!(standing, Some(Standing::Serving | Standing::Doubted))
        };
        let wanted = standing(Standing::Serving).chain(spared);
        let registered =
            healths.iter().filter(|(_, health)| health.is_registered()).map(|(target, _)| target);
        Changes {
            register: wanted.filter(|target| state(target) == TargetState::Draining).cloned().collect(),
            deregister: registered.filter(|target| !is_kept(target)).cloned().collect(),
            spared: spared.cloned(),
        }
    }
}
