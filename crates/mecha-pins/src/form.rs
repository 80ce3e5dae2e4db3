//! What a tool says of itself: its hints, which may grow more cautious, and the rest, which is fixed.

use mecha_config::{Json, ToolForm};
use mecha_mcp::Hints;
use sha2::{Digest, Sha256};

const ANNOTATIONS: &str = "annotations";
const HINTS: [&str; 4] = ["readOnlyHint", "destructiveHint", "openWorldHint", "idempotentHint"];

/// The form of the tool that a server listed as `raw`. `_meta` is for programs, and may vary.
pub(super) fn of(raw: &str) -> ToolForm {
    let Some(Json::Object(mut fields)) = Json::parse(raw) else {
        return ToolForm { definition: Json::Object(Vec::new()), sha256: Some(sha256(raw)) };
    };
    fields.retain(|(key, _)| key != "name" && key != "_meta");
    ToolForm { definition: Json::Object(fields), sha256: None }
}

/// Whether approving `pinned` approved `live`.
pub(super) fn covers(pinned: &ToolForm, live: &ToolForm) -> bool {
    // The usual case, which then needs no copy of either.
    if pinned == live {
        return true;
    }
    let says_the_same = match (&pinned.sha256, &live.sha256) {
        (None, None) => without_hints(&pinned.definition) == without_hints(&live.definition),
        _ => fingerprint(pinned) == fingerprint(live),
    };
    let (before, now) = (hints(pinned), hints(live));
    let idempotent = |form| hint(form, "idempotentHint") == Some(&Json::Flag(true));
    says_the_same
        && caution(now.destructive) >= caution(before.destructive)
        && caution(now.open_world) >= caution(before.open_world)
        && (now.read_only != Some(true) || before.read_only == Some(true))
        && (!idempotent(live) || idempotent(pinned))
}

/// The hash of all but the hints.
pub(super) fn fingerprint(form: &ToolForm) -> String {
    form.sha256.clone().unwrap_or_else(|| sha256(&without_hints(&form.definition).to_string()))
}

/// As a listing reads them: what is not a boolean is the cautious value.
pub(super) fn hints(form: &ToolForm) -> Hints {
    let unless_denied = |name| hint(form, name).map(|hint| *hint != Json::Flag(false));
    Hints {
        read_only: hint(form, "readOnlyHint").map(|hint| *hint == Json::Flag(true)),
        destructive: unless_denied("destructiveHint"),
        open_world: unless_denied("openWorldHint"),
    }
}

pub(super) fn most_cautious(a: Hints, b: Hints) -> Hints {
    Hints {
        read_only: if a.read_only == Some(true) { b.read_only } else { a.read_only },
        destructive: std::cmp::max_by_key(a.destructive, b.destructive, |hint| caution(*hint)),
        open_world: std::cmp::max_by_key(a.open_world, b.open_world, |hint| caution(*hint)),
    }
}

/// An absent hint lies between `false` and `true`: it adds the capability under
/// `annotations = "strict"` only.
fn caution(danger: Option<bool>) -> u8 {
    danger.map_or(1, |declared| if declared { 2 } else { 0 })
}

fn hint<'a>(form: &'a ToolForm, name: &str) -> Option<&'a Json> {
    let field = |object: &'a Json, name: &str| {
        object.fields().iter().rfind(|(key, _)| key == name).map(|(_, value)| value)
    };
    field(field(&form.definition, ANNOTATIONS)?, name).filter(|hint| **hint != Json::Null)
}

/// A repeated key stays in, and so may not change at all: readers differ on which one counts.
fn without_hints(definition: &Json) -> Json {
    let once = |object: &Json, name: &str| {
        object.fields().iter().filter(|(key, _)| key == name).count() == 1
    };
    Json::object(definition.fields().iter().filter_map(|(key, value)| match value {
        Json::Object(_) | Json::Null if key == ANNOTATIONS && once(definition, key) => {
            let is_hint = |name: &str| HINTS.contains(&name) && once(value, name);
            let rest: Vec<_> =
                value.fields().iter().filter(|(name, _)| !is_hint(name)).cloned().collect();
            (!rest.is_empty()).then_some((key, Json::Object(rest)))
        }
        _ => Some((key, value.clone())),
    }))
}

pub(super) fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
