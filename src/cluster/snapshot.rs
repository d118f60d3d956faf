//! Reads the cluster by listing, for commands that do not watch and for checks that must not trust the model.

use std::fmt::Debug;

use kube::{Api, Client, Resource, api::ListParams};
use serde::de::DeserializeOwned;

use super::{
    kinds::ModelKind,
    watch::{Availability, Collection, PAGE_SIZE, Pages, WatchError},
};
use crate::model::{
    Cluster,
    decode::{Unreadable, decode},
};

#[derive(Debug, thiserror::Error)]
#[error("cannot list {kind}: {error}")]
pub struct ListError {
    kind: String,
    error: WatchError,
}

/// Passes every object of a kind to `take`, page by page.
pub async fn list<K: Resource + Clone + DeserializeOwned + Debug>(
    api: Api<K>,
    kind: &str,
    fields: Option<&str>,
    mut take: impl FnMut(K),
) -> Result<(), ListError> {
    let mut params =
        ListParams { field_selector: fields.map(Into::into), ..ListParams::default().limit(PAGE_SIZE) };
    loop {
        let page = api.list(&params).await;
        let page =
            page.map_err(|error| ListError { kind: kind.into(), error: WatchError::of_list(error) })?;
        page.items.into_iter().for_each(&mut take);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// The model, from one list of each kind.
pub async fn snapshot(client: &Client) -> Result<Cluster, ListError> {
    let mut cluster = Cluster::default();
    for kind in ModelKind::all() {
        let tolerance = kind.purpose.tolerance();
        match list_into(&mut cluster, client, &kind).await {
            Ok(()) => {}
            Err(WatchError::NotServed) if tolerance.absent.is_some() => {
                _ = kind.set_availability(&mut cluster, Availability::Absent)
            }
            Err(error) if error.is_forbidden() && tolerance.forbidden => {
                _ = kind.set_availability(&mut cluster, Availability::Forbidden)
            }
            Err(error) => return Err(ListError { kind: kind.plural, error }),
        }
    }
    cluster.minor_version = minor_version(client).await;
    Ok(cluster)
}

async fn list_into(cluster: &mut Cluster, client: &Client, kind: &ModelKind) -> Result<(), WatchError> {
    let mut pages = Pages::new(client, &kind.collection);
    while let Some(page) = pages.next().await.map_err(WatchError::of_list)? {
        for object in page {
            match (kind.decode)(object.get())? {
                Ok((received, store)) => store(cluster, &received.key),
                Err(unreadable) => (kind.set_unreadable)(cluster, &unreadable),
            };
        }
    }
    Ok(())
}

/// Passes every object of a kind to `take`, in every namespace. An object that cannot be decoded fails no other.
pub(crate) async fn list_each<K: Resource<DynamicType = ()> + DeserializeOwned>(
    client: &Client,
    field_selector: Option<String>,
    mut take: impl FnMut(Result<K, Box<Unreadable>>),
) -> kube::Result<()> {
    let collection = Collection { path: K::url_path(&(), None), field_selector, ..Collection::default() };
    let mut pages = Pages::new(client, &collection);
    while let Some(page) = pages.next().await? {
        for object in page {
            take(decode(object.get()).map_err(kube::Error::SerdeError)?);
        }
    }
    Ok(())
}

/// The minor version of Kubernetes, which managed clusters write as `34+`.
pub(super) async fn minor_version(client: &Client) -> Option<u32> {
    client.apiserver_version().await.ok()?.minor.trim_end_matches('+').parse().ok()
}
