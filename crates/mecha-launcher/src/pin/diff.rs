//! Two pins as a diff of their text in the lock.

use std::collections::{BTreeMap, BTreeSet};

use mecha_config::{Json, Pin};

/// Unchanged lines shown on each side of a change.
const CONTEXT: usize = 3;
/// Beyond this many pairs of lines, all that lies between the first and last change is replaced.
const MAX_PAIRS: usize = 1 << 22;

/// What changed from `old` to `new`, with a heading for each tool of `server`; empty if nothing
/// did. Whatever is invisible, or a terminal might obey, is escaped.
pub fn diff(server: &str, old: Option<&Pin>, new: Option<&Pin>) -> String {
    let quoted = |name: &str| Json::Text(name.to_owned());
    let ([old_launch, new_launch], [old, new]) = ([old, new].map(launch), [old, new].map(tools));
    let mut text = hunk(&format!("server {}", quoted(server)), &old_launch, &new_launch);
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&old, &new].map(|tools| tools.get(name).map_or("", String::as_str));
        text += &hunk(&format!("server {}, tool {}", quoted(server), quoted(name)), old, new);
    }
    text
}

fn launch(pin: Option<&Pin>) -> String {
    let all_but_tools = |pin: &Pin| Pin { tools: BTreeMap::new(), ..pin.clone() }.to_string();
    let text = pin.map(all_but_tools).unwrap_or_default();
    text.replace(",\n  \"tools\": {}", "")
}

fn tools(pin: Option<&Pin>) -> BTreeMap<&str, String> {
    let tools = pin.into_iter().flat_map(|pin| &pin.tools);
    tools.map(|(name, tool)| (name.as_str(), tool.to_string())).collect()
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

/// Every line of both, signed ` `, `-` or `+`, by their longest common subsequence.
pub(super) fn edits<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<(char, &'a str)> {
    let same = |(a, b): &(&&str, &&str)| a == b;
    let (head, old) = old.split_at(old.iter().zip(new).take_while(same).count());
    let new = &new[head.len()..];
    let common_end = old.iter().rev().zip(new.iter().rev()).take_while(same).count();
    let ((old, tail), new) = (old.split_at(old.len() - common_end), &new[..new.len() - common_end]);

    let mut lines: Vec<_> = head.iter().map(|line| (' ', *line)).collect();
    let (mut i, mut j) = (0, 0);
    if old.len().saturating_mul(new.len()) <= MAX_PAIRS {
        let kept = common_lengths(old, new);
        while i < old.len() && j < new.len() {
            let sign = match old[i] == new[j] {
                true => ' ',
                false if kept[i + 1][j] >= kept[i][j + 1] => '-',
                false => '+',
            };
            lines.push((sign, if sign == '+' { new[j] } else { old[i] }));
            i += usize::from(sign != '+');
            j += usize::from(sign != '-');
        }
    }
    for (sign, rest) in [('-', &old[i..]), ('+', &new[j..]), (' ', tail)] {
        lines.extend(rest.iter().map(|line| (sign, *line)));
    }
    lines
}

/// At `[i][j]`, how many lines `old[i..]` and `new[j..]` have in common.
fn common_lengths(old: &[&str], new: &[&str]) -> Vec<Vec<u32>> {
    let mut kept = vec![vec![0; new.len() + 1]; old.len() + 1];
    for i in (0..old.len()).rev() {
        for j in (0..new.len()).rev() {
            let without_one = kept[i + 1][j].max(kept[i][j + 1]);
            kept[i][j] = if old[i] == new[j] { kept[i + 1][j + 1] + 1 } else { without_one };
        }
    }
    kept
}
