//! Two pins as a diff of their text in the lock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use mecha_config::{Json, Pin, PinnedPackage};
use similar::{Algorithm, ChangeTag};

use crate::packages;

/// Unchanged lines shown on each side of a change.
const CONTEXT: usize = 3;
/// A server chooses the text. After this long, what is left to compare is shown as replaced.
const DIFF_TIMEOUT: Duration = Duration::from_millis(100);

/// What changed from `old` to `new`, with a heading for each tool of `server`; empty if nothing
/// did. Whatever is invisible, or a terminal might obey, is escaped.
pub fn diff(server: &str, old: Option<&Pin>, new: Option<&Pin>) -> String {
    let server = format!("server {}", Json::Text(server.to_owned()));
    let packages =
        [old, new].map(|pin| pin.map(|pin| packages::lines(&pin.code)).unwrap_or_default());
    let ([old_launch, new_launch], [old, new]) = ([old, new].map(launch), [old, new].map(entries));
    let mut text = hunk(&server, &old_launch, &new_launch);
    text += &hunk(&format!("{server}, packages"), &packages[0], &packages[1]);
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&old, &new].map(|entries| entries.get(name).map_or("", String::as_str));
        text += &hunk(&format!("{server}, {name}"), old, new);
    }
    text
}

fn launch(pin: Option<&Pin>) -> String {
    let only_launch = |Pin { code, grants, .. }: &Pin| {
        let mut code = code.clone();
        code.package = code.package.map(|package| PinnedPackage { tree: None, ..package });
        Pin { code, grants: grants.clone(), ..Pin::default() }.to_string()
    };
    pin.map(only_launch).unwrap_or_default().replace(",\n  \"tools\": {}", "")
}

/// The text of each tool and each part of the context, by its heading.
fn entries(pin: Option<&Pin>) -> BTreeMap<String, String> {
    let Some(pin) = pin else { return BTreeMap::new() };
    let quoted = |name: &str| Json::Text(name.to_owned());
    let tools = pin.tools.iter().map(|(name, tool)| (format!("tool {}", quoted(name)), tool));
    let context = pin.context.iter().flatten().map(|(key, part)| (quoted(key).to_string(), part));
    tools.chain(context).map(|(heading, entry)| (heading, entry.to_string())).collect()
}

fn hunk(heading: &str, old: &str, new: &str) -> String {
    if old == new {
        return String::new();
    }
    let lines = edits(&old.lines().collect::<Vec<_>>(), &new.lines().collect::<Vec<_>>());
    let (mut text, mut skipping) = (format!("@@ {heading} @@\n"), false);
    for (index, (sign, line)) in lines.iter().enumerate() {
        let near = &lines[index.saturating_sub(CONTEXT)..lines.len().min(index + CONTEXT + 1)];
        let skipped = near.iter().all(|(sign, _)| *sign == ' ');
        match (skipped, std::mem::replace(&mut skipping, skipped)) {
            (false, _) => text += &format!("{sign}{line}\n"),
            (true, false) => text += " ...\n",
            (true, true) => {}
        }
    }
    text
}

/// Every line of both, signed ` `, `-` or `+`.
pub(super) fn edits<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<(char, &'a str)> {
    let deadline = Some(Instant::now() + DIFF_TIMEOUT);
    let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, deadline);
    let changes = operations.iter().flat_map(|operation| operation.iter_changes(old, new));
    let sign = |tag| match tag {
        ChangeTag::Equal => ' ',
        ChangeTag::Delete => '-',
        ChangeTag::Insert => '+',
    };
    changes.map(|change| (sign(change.tag()), change.value())).collect()
}
