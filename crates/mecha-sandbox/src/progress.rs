//! Progress of a fetch, as `tracing` events with a target of their own.

/// The `tracing` target of progress. An `INFO` event starts a long step, and each `DEBUG` event
/// after it replaces the last; an empty one ends them.
pub const PROGRESS: &str = "mecha::progress";

/// Starts a long step.
pub fn begin(step: &str) {
    tracing::info!(target: PROGRESS, "{step}");
}

/// Says how far the step is.
pub fn update(state: &str) {
    tracing::debug!(target: PROGRESS, "{state}");
}

/// Ends a step's updates when it is dropped.
pub struct Clear;

impl Drop for Clear {
    fn drop(&mut self) {
        update("");
    }
}
