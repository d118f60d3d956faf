//! The reply to the API server's review of a new pod. No pod is ever refused.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

pub(super) fn reply(request: &Value, patch: Option<ByteString>) -> Value {
    let mut response = json!({"uid": request["uid"], "allowed": true});
    if let Some(patch) = patch {
        (response["patchType"], response["patch"]) = ("JSONPatch".into(), json!(patch));
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

/// The patch that turns `before` into `after`, unless they are equal.
pub(super) fn difference(before: &Value, after: &Value) -> Option<ByteString> {
    let patch = json_patch::diff(before, after);
    (!patch.is_empty()).then(|| ByteString(json!(patch).to_string().into()))
}
