//! The record of what a binding may take away again.

use super::{Round, Setback};
use crate::{cluster::records::Record, model::Holdings};

pub const RECORD_KIND: &str = "holdings";

impl Round<'_> {
    fn record(&self) -> Record {
        Record::new(&self.context.term.client, RECORD_KIND, self.key)
    }

    pub(super) async fn holdings(&mut self) -> Result<Holdings, Setback> {
        if let Some((holdings, _)) = &self.memory.holdings {
            return Ok(holdings.clone());
        }
        let (holdings, version) = self.record().read::<Holdings>().await?;
        let mut holdings = holdings.map_err(|why| Setback::Failed("RecordDamaged", why))?;
        // An earlier binding of this name may have had another group.
        if let Some(group) = self.memory.group.as_ref().filter(|group| group.arn != holdings.group) {
            (holdings.group, holdings.targets) = (group.arn.clone(), Default::default());
        }
        Ok(self.memory.holdings.insert((holdings, version)).0.clone())
    }

    /// Stores the record if `edit` changes it. An empty one is deleted.
    pub(super) async fn hold(&mut self, edit: impl FnOnce(&mut Holdings)) -> Result<(), Setback> {
        let mut holdings = self.holdings().await?;
        edit(&mut holdings);
        if let Some((_, version)) = self.memory.holdings.take_if(|(old, _)| *old != holdings) {
            let version = match holdings.targets.is_empty() && holdings.openings.is_empty() {
                true => self.record().delete().await.map(|()| None)?,
                false => self.record().write(&holdings, version, None).await?,
            };
            self.memory.holdings = Some((holdings, version));
        }
        Ok(())
    }
}
