//! Watches what only the bindings need. These watches have a freshness of their own, so that they never hold up scaling.

mod claims;
mod injections;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Once},
};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::Config,
};
use parking_lot::{Mutex, RwLock};

use self::claims::Claim;
use super::{
    Connection, Freshness, Handler, Store, Table, Trimmed, Update, follow, key_of,
    kinds::Affected,
    records::{self, Record},
    state::Notify,
    store::OwnObject,
};
use crate::{
    api::{Access, TargetGroupBinding, TargetGroupBindingSpec},
    model::{
        OwnedResources, Pod, Services,
        decode::service::{self, SERVICE_NAME_LABEL, ServiceObject, SliceObject},
    },
    planner::targets,
};

/// A TargetGroupBinding of the AWS Load Balancer Controller, in the API group `elbv2.k8s.aws`.
#[derive(Debug, PartialEq)]
pub struct AwsBinding {
    pub namespace: String,
    /// The spec has only the fields that name the target group and the Service.
    pub spec: TargetGroupBindingSpec,
}

impl AwsBinding {
    /// The `namespace/name` of its Service.
    pub fn service(&self) -> String {
        format!("{}/{}", self.namespace, self.spec.service_ref.name)
    }
}

pub struct Traffic {
    pub bindings: Store<TargetGroupBinding>,
    /// Tells one listener that a binding has appeared, gone or been given a new spec.
    pub(crate) bindings_changed: tokio::sync::Notify,
    pub aws_bindings: Table<AwsBinding>,
    pub services: RwLock<Services>,
    /// The administrator's access rules, or the mistake in them.
    access: Table<Result<Arc<Access>, String>>,
    last_valid_access: Mutex<Option<Arc<Access>>>,
    /// What each binding's record of owned resources claims, by the key of the binding.
    claims: Table<Claim>,
    /// The ARN that each binding's group name has turned out to mean, or `None` if there is no such group.
    resolved: RwLock<BTreeMap<String, Option<String>>>,
    pub freshness: Freshness,
    /// The kinds of binding that we may not read.
    forbidden_kinds: RwLock<BTreeSet<&'static str>>,
    /// The other watches start with the first binding, so that a cluster without bindings does not pay for them.
    in_use: Once,
    notify: Notify,
}

impl Traffic {
    pub(super) fn watch(connection: &Connection, notify: Notify) -> Arc<Self> {
        let traffic = Arc::new(Self {
            bindings: Store::default(),
            bindings_changed: Default::default(),
            aws_bindings: Table::default(),
            services: RwLock::default(),
            access: Table::default(),
            last_valid_access: Mutex::default(),
            claims: Table::default(),
            resolved: RwLock::default(),
            freshness: Freshness::new(connection.clone()),
            forbidden_kinds: RwLock::default(),
            in_use: Once::new(),
            notify,
        });
        let kind = "targetgroupbindings.tidegate.dev";
        let ours = traffic.handler(key_of, Self::set_binding, |it| it.bindings.names());
        let api = Store::<TargetGroupBinding>::api;
        tokio::spawn(follow(&traffic.freshness, kind, api, Config::default(), traffic.optional(kind, ours)));

        let kind = "targetgroupbindings.elbv2.k8s.aws";
        let theirs = traffic.handler(key_of, Self::set_aws_binding, |it| it.aws_bindings.keys());
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk("elbv2.k8s.aws", "v1beta1", "TargetGroupBinding"));
        let api = move |client| Api::all_with(client, &resource);
        tokio::spawn(follow(
            &traffic.freshness,
            kind,
            api,
            Config::default(),
            traffic.optional(kind, theirs),
        ));
        traffic
    }

    /// Starts the watches that are needed only once there is a binding.
    fn watch_dependencies(self: &Arc<Self>) {
        self.in_use.call_once(|| {
            let keys = |it: &Self| it.services.read().all.keys().cloned().collect();
            let services = self.handler(key_of, Self::set_service, keys);
            tokio::spawn(follow(&self.freshness, "services", Api::all, Config::default(), services));

            let keys = |it: &Self| it.services.read().slice_keys().cloned().collect();
            let slices = self.handler(key_of, Self::set_slice, keys);
            let of_services = Config::default().labels(SERVICE_NAME_LABEL);
            tokio::spawn(follow(&self.freshness, "endpointslices", Api::all, of_services, slices));

            let notify = self.notify.clone();
            let access = self.access.feed(
                Trimmed::<ConfigMap>::name_any,
                |map| Some(Access::of(&map.0).map(Arc::new)),
                move |_| notify(Update::Traffic),
            );
            let named = Config::default().fields(&format!("metadata.name={}", Access::CONFIG_MAP));
            tokio::spawn(follow(&self.freshness, "configmaps", Api::default_namespaced, named, access));

            let claims = self.handler(|map| records::subject_of(&map.0), Self::set_record, Self::claimants);
            let of_kind = Config::default().labels(&records::selector(OwnedResources::RECORD_KIND));
            tokio::spawn(follow(
                &self.freshness,
                "holdings records",
                Api::default_namespaced,
                of_kind,
                claims,
            ));
        });
    }

    fn handler<K: 'static>(
        self: &Arc<Self>,
        key: fn(&K) -> String,
        set: fn(&Arc<Self>, &str, Option<K>),
        keys: fn(&Self) -> Vec<String>,
    ) -> Handler<K> {
        let (reader, writer, notify) = (self.clone(), self.clone(), self.notify.clone());
        Handler::new(
            key,
            move |key, object| set(&writer, key, object),
            move || keys(&reader),
            move || notify(Update::Traffic),
        )
    }

    /// Either kind of binding may lack its CRD, or be forbidden to us.
    fn optional(self: &Arc<Self>, kind: &'static str, handler: Handler<OwnObject>) -> Handler<OwnObject> {
        let traffic = self.clone();
        handler.may_be_absent().may_be_forbidden(move |is_permitted| {
            let mut forbidden = traffic.forbidden_kinds.write();
            _ = if is_permitted { forbidden.remove(kind) } else { forbidden.insert(kind) };
        })
    }

    fn set_binding(self: &Arc<Self>, key: &str, object: Option<OwnObject>) {
        self.watch_dependencies();
        let before = self.bindings.get_even_if_deleted(key).and_then(|stored| stored.resource.clone().ok());
        if self.bindings.set(key, object) {
            self.resolved.write().remove(key);
            self.bindings_changed.notify_one();
            let versions = before.into_iter().chain(self.bindings.resource(key));
            versions.for_each(|binding| self.wake_bindings_of_group(&binding.spec));
            (self.notify)(Update::Binding(key));
            (self.notify)(Update::Gates);
        }
    }

    fn set_aws_binding(self: &Arc<Self>, key: &str, object: Option<OwnObject>) {
        self.watch_dependencies();
        let [old, new] = self.aws_bindings.replace(key, object.and_then(|it| aws_binding(it.0)));
        if old != new {
            old.into_iter().chain(new).for_each(|binding| self.wake_bindings_of_group(&binding.spec));
            (self.notify)(Update::Binding(key));
            (self.notify)(Update::Gates);
        }
    }

    fn set_record(self: &Arc<Self>, key: &str, object: Option<Trimmed<ConfigMap>>) {
        let claim =
            object.and_then(|map| Claim::of(Record::parse(&map.0, OwnedResources::RECORD_KIND).ok()?));
        let [old, new] = self.claims.replace(key, claim);
        if old != new {
            self.bindings.resource(key).inspect(|binding| self.wake_bindings_of_group(&binding.spec));
            (self.notify)(Update::Binding(key));
        }
    }

    fn set_service(self: &Arc<Self>, key: &str, object: Option<ServiceObject>) {
        let new = object.map(service::service);
        let old = match new.clone() {
            Some(new) => self.services.write().all.insert(key.into(), new),
            None => self.services.write().all.remove(key),
        };
        if old != new {
            self.service_changed(key);
            // The Service may have been given a node port that the targets of a deleted Service still use.
            if new.is_some_and(|service| service.ports.iter().any(|port| port.node_port.is_some())) {
                let services = self.services.read();
                self.wake("", |binding| !services.all.contains_key(&targets::service_of(binding)));
            }
        }
    }

    fn set_slice(self: &Arc<Self>, key: &str, object: Option<SliceObject>) {
        let touched = self.services.write().set_slice(key, object.and_then(service::slice));
        touched.iter().for_each(|service| self.service_changed(service));
    }

    fn wake(&self, prefix: &str, test: impl Fn(&TargetGroupBinding) -> bool) {
        for binding in self.bindings.find(prefix, test) {
            (self.notify)(Update::Binding(&key_of(&*binding)));
        }
    }

    fn wake_bindings_of_group(&self, spec: &TargetGroupBindingSpec) {
        self.wake("", |binding| binding.spec.group_name() == spec.group_name());
    }

    fn service_changed(&self, key: &str) {
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        self.wake(&format!("{namespace}/"), |binding| binding.spec.service_ref.name == name);
    }

    pub(super) fn model_changed(&self, affected: &Affected) {
        match affected {
            Affected::Pod(pod) => {
                if pod.serving.closed_gates().next().is_some() {
                    (self.notify)(Update::Gates);
                }
                self.pod_changed(pod);
            }
            Affected::Node(pods) => {
                pods.iter().for_each(|pod| self.pod_changed(pod));
                let services = self.services.read();
                let service = |binding: &TargetGroupBinding| services.all.get(&targets::service_of(binding));
                self.wake("", |binding| {
                    service(binding).is_some_and(|it| targets::may_target_nodes(binding, it))
                });
            }
        }
    }

    fn pod_changed(&self, pod: &Pod) {
        if self.bindings.count() == 0 {
            return;
        }
        let services = self.services.read();
        self.wake(&format!("{}/", pod.identity.namespace), |binding| {
            let service = services.all.get(&targets::service_of(binding));
            service.is_none_or(|it| it.selector.as_ref().is_none_or(|it| it.matches(&pod.identity.labels)))
                || pod
                    .serving
                    .gates()
                    .iter()
                    .any(|gate| binding.metadata.name.as_deref() == Some(gate.binding()))
        });
    }
}

/// Reads only the fields that we need, so that no other field can make the binding unreadable.
fn aws_binding(mut object: DynamicObject) -> Option<AwsBinding> {
    const NEEDED: [&str; 6] = [
        "serviceRef",
        "targetGroupARN",
        "targetGroupName",
        "targetType",
        "iamRoleArnToAssume",
        "assumeRoleExternalId",
    ];
    let mut spec = object.data.get_mut("spec")?.take();
    spec.as_object_mut()?.retain(|field, value| NEEDED.contains(&field.as_str()) && *value != "");
    Some(AwsBinding { namespace: object.metadata.namespace?, spec: serde_json::from_value(spec).ok()? })
}
