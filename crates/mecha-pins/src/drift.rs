//! What counts as drift.

use std::collections::{BTreeMap, HashSet};

use mecha_config::{
    Backend, Definition, Pin, PinnedCode, PinnedImage, PinnedPackage, PinnedTool, ToolForm,
};
use mecha_mcp::{Hints, ToolDefinition};
use mecha_sandbox::Plan;

use super::{form, grants};

/// How a Python package's hash starts. npm's has a dash.
const PYTHON_HASH: &str = "sha256:";

/// How a server differs from what was approved. Each list is sorted. What is no tool is in
/// brackets, such as `(instructions)`, `(prompt NAME)` or `(resource template NAME)`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Drift {
    /// Tools that were not approved.
    pub added: Vec<String>,
    /// Tools that are gone.
    pub removed: Vec<String>,
    /// Tools that say something else, and any of `(grants)`, `(image)` and `(package)`.
    pub changed: Vec<String>,
}

impl Drift {
    /// Whether there is no drift.
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty() && self.changed.is_empty()
    }

    /// Adds the drift of what is no tool.
    pub(super) fn add_parts(&mut self, parts: Self) {
        let lists = [&mut self.added, &mut self.removed, &mut self.changed];
        for (names, more) in lists.into_iter().zip([parts.added, parts.removed, parts.changed]) {
            names.extend(more.iter().map(|name| format!("({name})")));
            names.sort();
            names.dedup();
        }
    }
}

/// How the server of `definition`, of which `live` was just taken, has drifted
/// from `pin`.
pub fn compare(pin: &Pin, live: &Pin, definition: &Definition) -> Drift {
    let mut drift = between(&pin.tools, &live.tools);
    if let (Some(pinned), Some(live)) = (&pin.context, &live.context) {
        drift.add_parts(between(pinned, live));
    }
    drift.changed.extend(of_code(pin, &live.code, definition));
    drift.changed.extend((pin.grants != live.grants).then(|| "(grants)".to_owned()));
    drift.changed.sort();
    drift.changed.dedup();
    drift
}

fn between(pinned: &BTreeMap<String, PinnedTool>, live: &BTreeMap<String, PinnedTool>) -> Drift {
    let forms = live.iter().map(|(name, entry)| (name.as_str(), entry.forms.clone()));
    let mut drift = of_entries(pinned, forms);
    // It would be missed by some clients, and they would find drift.
    let unsteady = |name: &&String| live.get(*name).is_some_and(|entry| entry.optional);
    let required = pinned.iter().filter(|(_, entry)| !entry.optional).map(|(name, _)| name);
    drift.changed.extend(required.filter(unsteady).cloned());
    drift
}

/// How the package and the image of `plan` differ from those of `pin`. What is not fetched yet
/// cannot be judged.
pub fn code_drift(pin: &Pin, definition: &Definition, plan: &Plan) -> Drift {
    let mut code = plan.details.code.clone();
    if plan.details.package.is_some() && code.package.is_none() {
        code.package.clone_from(&pin.code.package);
    }
    if plan.image.is_some() && code.image.is_none() {
        code.image.clone_from(&pin.code.image);
    }
    Drift { changed: of_code(pin, &code, definition), ..Drift::default() }
}

/// What can be told before anything is started: the grants, the image and the package. A
/// remote server has no plan.
pub fn launch_drift(definition: &Definition, plan: Option<&Plan>) -> Drift {
    let Some(pin) = &definition.pin else { return Drift::default() };
    let mut drift = plan.map(|plan| code_drift(pin, definition, plan)).unwrap_or_default();
    if pin.grants != grants::of(definition) {
        drift.changed.insert(0, "(grants)".to_owned());
    }
    drift
}

/// How `tools`, which are all that the server lists before the filters, differ from those of `pin`.
#[doc(hidden)]
pub fn tool_drift(pin: &Pin, tools: &[ToolDefinition]) -> Drift {
    let forms = tools.iter().map(|tool| (tool.name.as_str(), vec![form::of(tool.raw.get())]));
    of_entries(&pin.tools, forms)
}

/// The hints that `tool` had, from the most cautious of its forms.
pub fn pinned_hints(pin: &Pin, tool: &str) -> Option<Hints> {
    pin.tools.get(tool)?.forms.iter().map(form::hints).reduce(form::most_cautious)
}

/// Takes the entries one by one, so that their forms are never all in memory.
pub(super) fn of_entries<'a>(
    entries: &BTreeMap<String, PinnedTool>,
    live: impl IntoIterator<Item = (&'a str, Vec<ToolForm>)>,
) -> Drift {
    let (mut drift, mut seen) = (Drift::default(), HashSet::new());
    for (name, forms) in live {
        seen.insert(name);
        let Some(pinned) = entries.get(name) else {
            drift.added.push(name.to_owned());
            continue;
        };
        let approved = |live| pinned.forms.iter().any(|pinned| form::covers(pinned, live));
        if !forms.iter().all(approved) {
            drift.changed.push(name.to_owned());
        }
    }
    let required = entries.iter().filter(|(_, tool)| !tool.optional).map(|(name, _)| name);
    drift.removed = required.filter(|name| !seen.contains(name.as_str())).cloned().collect();
    drift.added.sort();
    drift.changed.sort();
    drift
}

fn of_code(pin: &Pin, live: &PinnedCode, definition: &Definition) -> Vec<String> {
    let (pinned, program) = (&pin.code, definition.server.command.rsplit('/').next());
    let image = match (&pinned.image, &live.image) {
        (Some(pinned), Some(live)) => is_same_image(pinned, live),
        (None, None) => true,
        // `auto` may pick Docker on one machine and the native backend on another.
        _ => definition.sandbox.kind == Backend::Auto && definition.sandbox.image.is_empty(),
    };
    let package = match (&pinned.package, &live.package) {
        (Some(pinned), Some(live)) => is_same_package(pinned, live),
        // Format 1 has no package for a line behind `env` or a shell.
        (None, Some(_)) => {
            pin.context.is_none() && program.is_some_and(|it| it == "env" || it.ends_with("sh"))
        }
        (pinned, None) => pinned.is_none(),
    };
    let parts = [("(image)", image), ("(package)", package)];
    parts.into_iter().filter(|(_, same)| !same).map(|(part, _)| part.to_owned()).collect()
}

/// Engines with different image stores give one build different ids, and the same digest.
pub(super) fn is_same_image(pinned: &PinnedImage, live: &PinnedImage) -> bool {
    pinned.id == live.id || (pinned.digest.is_some() && pinned.digest == live.digest)
}

/// In a pin without a tree, a hash that is missing is a change, except of a Python package, which
/// has no one hash where each platform has its own wheel.
pub(super) fn is_same_package(pinned: &PinnedPackage, live: &PinnedPackage) -> bool {
    let same_bytes = match (&pinned.integrity, &live.integrity) {
        _ if pinned.tree.is_some() => pinned.tree == live.tree,
        (None, _) => true,
        (Some(pinned), None) => pinned.starts_with(PYTHON_HASH),
        (Some(pinned), Some(live)) => pinned == live,
    };
    (&pinned.name, &pinned.version, &pinned.revision) == (&live.name, &live.version, &live.revision)
        && same_bytes
}
