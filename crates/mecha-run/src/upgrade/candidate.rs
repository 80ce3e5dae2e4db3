//! The newest version of a server, installed beside the one in use.

use std::path::Path;
use std::sync::Arc;

use mecha::config::Definition;
use mecha::env::inert_line;
use mecha::sandbox::{Events, Fetch, Launch, Plan, Sandbox};
use mecha_config::{PinnedCode, PinnedPackage};

use crate::failure::Failure;

/// Each definition is held to its code by `server.pinned`. Dropping it removes a new package
/// that was not kept.
pub(super) struct Candidate {
    pub(super) old: Definition,
    pub(super) new: Definition,
    /// A pinned version need not be on this machine.
    pub(super) has_old: bool,
    sandbox: Sandbox,
    /// It is never started, and keeps the new package in the store.
    launch: Option<Launch>,
}

impl Candidate {
    /// The inner error says why there is nothing to upgrade.
    pub(super) async fn fetch(
        definition: Definition,
        here: &Path,
        events: &Events,
    ) -> Result<Result<Self, String>, Failure> {
        if definition.server.remote.is_some() {
            return Ok(Err("remote, so nothing to upgrade".into()));
        }
        let sandbox = Sandbox::new(definition.sandbox.clone()).with_events(events.clone());
        let plan = sandbox.plan(&definition.server, here).await?;
        let has_old = plan.details.package.as_ref().is_none_or(|package| package.dir.is_some());
        let mut this =
            Self { old: definition.clone(), new: definition, has_old, sandbox, launch: None };
        if this.old.pin.is_none() {
            this.old.server.pinned = installed(&plan);
        }
        let old = &this.old.server.pinned;
        if version(old).is_none() && old.image.is_none() {
            return Ok(Err("no package or image of it is installed, so nothing to upgrade".into()));
        }

        let launch = this.sandbox.fetch(&this.new.server, here, Fetch::Candidate).await?;
        this.new.server.pinned = launch.plan().details.code.clone();
        this.launch = Some(launch);
        let new = &this.new.server.pinned;
        let waits = this.new.sandbox.min_release_age.is_none_or(|age| !age.is_zero());
        if waits && old.package.as_ref().zip(new.package.as_ref()).is_some_and(is_downgrade) {
            return Ok(Err("it is newer than any release that is old enough, and stays".into()));
        }
        Ok(if mecha_pins::has_other_code(old, new) { Ok(this) } else { Err("up to date".into()) })
    }

    /// Such as `notes: 1.0.0 -> 2.0.0`.
    pub(super) fn summary(&self) -> String {
        let change = match [&self.old, &self.new].map(|it| version(&it.server.pinned)) {
            [Some(old), Some(new)] if old != new => format!("{old} -> {new}"),
            [_, Some(new)] => format!("{new}, with other files"),
            _ => "another build of its image".to_owned(),
        };
        inert_line(&format!("{}: {change}", self.new.server.label()))
    }

    /// Keeps it. A server with a pin follows that, and one without gets what is current.
    pub(super) async fn keep(&self, here: &Path) -> Result<(), Failure> {
        let fetch = if self.old.pin.is_some() { Fetch::ToPin } else { Fetch::MakeCurrent };
        Ok(self.sandbox.fetch(&self.new.server, here, fetch).await.map(drop)?)
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        let dir = self.launch.take().and_then(|it| it.plan().details.package.clone()?.dir);
        let _left_to_the_next_install = dir.as_deref().map(mecha_packages::discard);
    }
}

/// The code of a plan, with its tree if the store has that.
fn installed(plan: &Plan) -> PinnedCode {
    let mut code = plan.details.code.clone();
    let dir = plan.details.package.as_ref().and_then(|package| package.dir.as_deref());
    if let Some(package) = &mut code.package {
        package.tree = dir.and_then(mecha_packages::tree_of).map(Arc::new);
    }
    code
}

fn version(code: &PinnedCode) -> Option<&str> {
    code.package.as_ref()?.version.as_deref()
}

/// By the leading numbers of two releases from a registry, for one line.
fn is_downgrade((old, new): (&PinnedPackage, &PinnedPackage)) -> bool {
    let numbers = |package: &PinnedPackage| {
        let parts =
            package.version.iter().flat_map(|version| version.split(['.', '-', '+']).take(3));
        parts.map_while(|part| part.parse().ok()).collect::<Vec<u64>>()
    };
    old.request == new.request && new.revision == new.version && numbers(new) < numbers(old)
}
