//! What AWS's errors mean to us.

use aws_credential_types::provider::error::CredentialsError;

use crate::{
    balancers::{BalancerError, Result},
    telemetry::{self, METRICS},
};

/// An error that AWS answered with.
pub fn answered(call: &str, code: &str, message: &str) -> BalancerError {
    let text = format!("{call}: {code}: {message}");
    match code {
        "TargetGroupNotFound" => BalancerError::NotFound(text),
        "Throttling" | "ThrottlingException" | "RequestLimitExceeded" => BalancerError::Throttled(text),
        "AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation" => BalancerError::Denied(text),
        "ValidationError" | "TooManyTargets" | "TooManyRegistrationsForTargetId" => {
            BalancerError::Refused(text)
        }
        _ if code.starts_with("Invalid") && code != "InvalidClientTokenId" => BalancerError::Refused(text),
        _ => BalancerError::Unknown(text),
    }
}

/// Any other. A request id would make each repeat look new, and a credential helper's output may hold a secret.
pub fn unanswered(call: &str, error: &(dyn std::error::Error + 'static)) -> BalancerError {
    let text = telemetry::describe(error);
    let end = [", aws_request_id", "Stderr:"].iter().filter_map(|it| text.find(it)).min();
    let text = format!("{call}: {}", &text[..end.unwrap_or(text.len())]);
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    match causes.find_map(|cause| cause.downcast_ref()) {
        Some(CredentialsError::CredentialsNotLoaded(_)) => BalancerError::Denied(text),
        _ => BalancerError::Unknown(text),
    }
}

pub fn counted<T>(call: &str, result: Result<T>) -> Result<T> {
    let label = match &result {
        Ok(_) => "ok",
        Err(BalancerError::Throttled(_)) => "throttled",
        Err(BalancerError::Unknown(_)) => "unknown",
        Err(_) => "refused",
    };
    METRICS.balancer_calls.with_label_values(&[call, label]).inc();
    result
}
