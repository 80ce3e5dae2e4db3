//! Which events go into the history.

use std::collections::BTreeMap;
use std::sync::Mutex;

use mecha_state::EventKind;
use mecha_state::lock;

use crate::record::Activity;

/// Picks the events to record.
#[derive(Default)]
pub(crate) struct Filter {
    /// For each server, how many instances are starting or running.
    instances: Mutex<BTreeMap<String, usize>>,
}

impl Filter {
    /// A refused connection is also `Denied`. Allowed ones are left out, as arguments are.
    pub(crate) fn activity(&self, server: &str, kind: EventKind) -> Option<Activity> {
        Some(match kind {
            EventKind::Call { tool, outcome, duration_ms, .. } => {
                Activity::Call { tool, outcome: outcome.into(), duration_ms }
            }
            EventKind::Started => Activity::Started,
            EventKind::StateChanged { state, reason, .. } if self.ends_a_run(server, state) => {
                Activity::Exited { error: reason }
            }
            EventKind::Denied { kind, what, flag, .. } => {
                Activity::Denied { kind: kind.into(), what, flag }
            }
            EventKind::Interlock { tool, action: "block" | "refused", .. } => {
                let what = format!("calling {tool}, which could send private data out");
                Activity::Denied { kind: "interlock".into(), what, flag: None }
            }
            _ => return None,
        })
    }

    /// A server that is not running changes its state too, as when its config is reloaded.
    fn ends_a_run(&self, server: &str, state: &str) -> bool {
        let mut instances = lock(&self.instances);
        let count = instances.entry(server.to_owned()).or_default();
        let before = *count;
        *count = match state {
            "starting" => before + 1,
            "ready" => before,
            _ => before.saturating_sub(1),
        };
        *count < before
    }
}
