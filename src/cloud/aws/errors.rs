//! What AWS's errors mean to us.

use aws_credential_types::provider::error::CredentialsError;

use crate::{cloud::CloudError, telemetry};

/// An error that AWS answered with.
pub fn answered(call: &str, code: &str, message: &str) -> CloudError {
    let text = format!("{call}: {code}: {message}");
    match code {
        "TargetGroupNotFound" => CloudError::NotFound(text),
        "Throttling"
        | "ThrottlingException"
        | "RequestLimitExceeded"
        | "TooManyRequestsException"
        | "ScalingActivityInProgress"
        | "ResourceContention" => CloudError::Throttled(text),
        "AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation" => CloudError::Denied(text),
        "ValidationError"
        | "ResourceNotFoundException"
        | "TooManyTargets"
        | "TooManyRegistrationsForTargetId" => CloudError::Refused(text),
        _ if code.starts_with("Invalid") && code != "InvalidClientTokenId" => CloudError::Refused(text),
        _ => CloudError::Unknown(text),
    }
}

/// Any other. A request id would make each repeat look new, and a credential helper's output may hold a secret.
pub fn unanswered(call: &str, error: &(dyn std::error::Error + 'static)) -> CloudError {
    let text = telemetry::describe(error);
    let end = [", aws_request_id", "Stderr:"].iter().filter_map(|it| text.find(it)).min();
    let text = format!("{call}: {}", &text[..end.unwrap_or(text.len())]);
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    match causes.find_map(|cause| cause.downcast_ref()) {
        Some(CredentialsError::CredentialsNotLoaded(_)) => CloudError::Denied(text),
        _ => CloudError::Unknown(text),
    }
}
