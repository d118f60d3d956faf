//! Pods are pointed to the nodes that the plan chose for them.

mod moved_pods;
mod waiting_pods;
