//! Stores the history: one record for its newest part, and a ring of pages for older entries.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::records::{KIND_LABEL, Record};
use crate::api::{History, HistoryEntry, HistoryPage};

const NEWEST: &str = "history";
const PAGE: &str = "history-page";
pub(crate) const PAGE_ENTRIES: usize = 200;
pub(crate) const PAGES: u64 = 25;

pub(crate) fn record(client: &Client) -> Record {
    Record::new(client, NEWEST, "newest")
}

/// Overwrites the oldest page, once there are [`PAGES`].
pub(crate) async fn write_page(client: &Client, page: &HistoryPage) -> kube::Result<()> {
    let record = Record::new(client, PAGE, &(page.number % PAGES).to_string());
    let (_, version) = record.read::<HistoryPage>().await?;
    record.write(page, version, None).await.map(drop)
}

/// The whole history, as of one moment.
pub(crate) struct StoredHistory {
    /// `None` if no operator has stored one in the client's namespace. Its entries include those of the pages.
    pub history: Option<History>,
    /// A message for each damaged record.
    pub problems: Vec<String>,
}

pub(crate) async fn read_all(client: &Client) -> kube::Result<StoredHistory> {
    let of_history = ListParams::default().labels(&format!("{KIND_LABEL} in ({NEWEST},{PAGE})"));
    let maps = Api::<ConfigMap>::default_namespaced(client.clone()).list(&of_history).await?;
    let (mut history, mut pages, mut problems) = (None::<History>, Vec::<HistoryPage>::new(), Vec::new());
    for map in maps {
        let read = match map.labels().get(KIND_LABEL).map(String::as_str) {
            Some(NEWEST) => Record::parse(&map, NEWEST).map(|newest| history = Some(newest)),
            _ => Record::parse(&map, PAGE).map(|page| pages.push(page)),
        };
        problems.extend(read.err());
    }
    if let Some(history) = &mut history {
        // A page is written first, so the newest record may still hold its entries too.
        pages.retain(|page| page.number < history.pages);
        pages.sort_by_key(|page| page.number);
        let older: Vec<HistoryEntry> = pages.into_iter().flat_map(|page| page.entries).collect();
        history.entries.splice(..0, older);
    }
    Ok(StoredHistory { history, problems })
}
