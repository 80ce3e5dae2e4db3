//! What a launch really enforced.

use mecha_config::{Backend, User};
use serde::Serialize;

use crate::{Network, Plan, Protection};

/// What a launch really enforced.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The backend that ran. Never [`Backend::Auto`].
    pub backend: Backend,
    /// The user that the server sees itself as, if it is confined.
    pub user: Option<User>,
    /// The Landlock ABI in force, if any.
    pub landlock_abi: Option<u32>,
    /// What keeps it from protected and secret names.
    pub protection: Protection,
    /// The layers in force.
    pub layers: Vec<String>,
    /// What this launch does not stop.
    pub gaps: Vec<String>,
}

impl Report {
    /// Whether the server is confined at all.
    pub fn confined(&self) -> bool {
        self.backend != Backend::None
    }
}

/// The report of `plan`, from a backend that has put these `layers` in force.
pub fn report(plan: &Plan, layers: impl IntoIterator<Item = String>) -> Report {
    let limits = [
        (plan.network == Network::Proxy).then(|| "a proxy for the allowed hosts".to_owned()),
        plan.resources.memory.map(|bytes| format!("at most {bytes} bytes of memory")),
        plan.resources.cpus.map(|cpus| format!("at most {cpus} cores")),
        plan.resources.pids.map(|pids| format!("at most {pids} processes")),
    ];
    let layers = ["environment allowlist".to_owned()].into_iter().chain(layers);
    Report {
        backend: plan.backend,
        user: plan.user,
        landlock_abi: plan.details.landlock_abi,
        protection: plan.protection.clone(),
        layers: layers.chain(limits.into_iter().flatten()).collect(),
        gaps: plan.gaps.clone(),
    }
}
