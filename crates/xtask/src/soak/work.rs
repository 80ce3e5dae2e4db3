//! What a call has its server do besides answering, and whether every saved file is still there.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::fleet::Slot;
use super::hosts::Hosts;
use super::leftovers;

/// What the name of a saved file starts with. Its nonce follows.
pub(super) const SAVED: &str = "soak-";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Work {
    Workspace,
    Home,
    Tmp,
    Host,
    Secret,
}

pub(super) const WORK: [(Work, &str); 5] = [
    (Work::Workspace, "saved in the workspace"),
    (Work::Home, "saved in its home"),
    (Work::Tmp, "saved in its /tmp"),
    (Work::Host, "reached an allowed host"),
    (Work::Secret, "used a swapped secret"),
];

/// Work that a server has acknowledged.
pub(super) struct Done {
    pub(super) work: Work,
    pub(super) nonce: u64,
    pub(super) slot: usize,
    pub(super) text: String,
}

impl Work {
    pub(super) fn suits(self, slot: &Slot) -> bool {
        match self {
            Self::Workspace => true,
            Self::Home | Self::Tmp => !slot.is_ephemeral(),
            Self::Host | Self::Secret => slot.has_hosts(),
        }
    }

    /// Whether the result names the file, so that mecha must say where that is on the host.
    fn is_named(self, nonce: u64) -> bool {
        matches!(self, Self::Home | Self::Tmp) && nonce.is_multiple_of(2)
    }

    pub(super) fn order(self, slot: usize, nonce: u64, hosts: &Hosts) -> Value {
        let save = |dir: &str| json!({"save": format!("{dir}/{SAVED}{nonce}"), "name": self.is_named(nonce)});
        let get = |port| json!({"port": port, "get": format!("/{slot}/{nonce}"), "proxy": nonce.is_multiple_of(2)});
        match self {
            Self::Workspace => save(&format!("{SAVED}s{slot}-files")),
            Self::Home => save("/mecha/home"),
            Self::Tmp => save("/tmp"),
            Self::Host => get(hosts.plain),
            Self::Secret => get(hosts.of_secrets),
        }
    }
}

impl Done {
    /// Whether the path in the `[mecha]` block of `reply`, if it is due one, leads to the file.
    pub(super) fn is_where_told(&self, reply: &Value) -> bool {
        let told = reply["result"]["content"][2]["text"].as_str().and_then(|it| it.lines().last());
        !self.work.is_named(self.nonce) || told.is_some_and(|path| self.is_at(path.as_ref()))
    }

    fn is_at(&self, path: &Path) -> bool {
        fs::read_to_string(path).is_ok_and(|it| it == format!("{} {}", self.nonce, self.text))
    }

    /// Its file must lie below this, in a directory that is named for its server.
    fn place(&self) -> Option<String> {
        let place = match self.work {
            Work::Workspace => format!("workspace/{SAVED}"),
            Work::Home => "home/.local/share/mecha/homes/v1/".to_owned(),
            Work::Tmp => format!("{}/", leftovers::KEPT_TMP),
            Work::Host | Work::Secret => return None,
        };
        Some(format!("{place}s{}-", self.slot))
    }
}

/// Once the gateway has ended: the files that are lost, and the kinds of work that were never done.
pub(super) fn findings(root: &Path, done: &[Done]) -> Vec<String> {
    let mut found: HashMap<u64, Vec<PathBuf>> = HashMap::new();
    for path in leftovers::files(root) {
        let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix(SAVED));
        if let Some(nonce) = name.and_then(|nonce| nonce.parse().ok()) {
            found.entry(nonce).or_default().push(path);
        }
    }
    let is_there = |it: &Done, place: String| {
        let mut paths = found.get(&it.nonce).into_iter().flatten();
        paths.any(|path| path.to_string_lossy().starts_with(&place) && it.is_at(&root.join(path)))
    };
    let finding = |(work, title): (Work, &str)| {
        let mut all = done.iter().filter(|it| it.work == work).peekable();
        if all.peek().is_none() {
            return Some(format!("no server {title}"));
        }
        let mut lost = all.filter(|it| it.place().is_some_and(|place| !is_there(it, place)));
        let (Done { nonce, slot, .. }, count) = (lost.next()?, lost.count() + 1);
        Some(format!("{count} files that a server {title} are lost, first {nonce} of slot {slot}"))
    };
    WORK.into_iter().filter_map(finding).collect()
}

#[cfg(test)]
#[test]
fn a_file_that_is_missing_cut_short_or_with_another_server_is_lost() {
    let done = WORK.map(|(work, _)| Done { work, nonce: work as u64, slot: 1, text: "ab".into() });
    let with = |in_tmp: &str, content: &str| {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in [
            ("workspace/soak-s1-files/soak-0", "0 ab"),
            ("home/.local/share/mecha/homes/v1/s1-0-f/home/soak-1", "1 ab"),
            (&format!("home/.local/share/mecha/tmp/v1/{in_tmp}"), content),
        ] {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), content).unwrap();
        }
        let told = json!({"result": {"content": [0, 0, {"text": root.path().join("none")}]}});
        assert!(done[1].is_where_told(&told) && !done[2].is_where_told(&told));
        findings(root.path(), &done)
    };
    assert_eq!(with("kept/s1-0-f/tmp/soak-2", "2 ab"), [""; 0]);
    for (path, content) in [
        ("kept/s1-0-f/tmp/soak-2", "2 a"),
        ("kept/s1-0-f/tmp/soak-2.part", "2 ab"),
        ("kept/s11-0-f/tmp/soak-2", "2 ab"),
        ("running/s1-0-f/tmp/soak-2", "2 ab"),
    ] {
        let lost = "1 files that a server saved in its /tmp are lost, first 2 of slot 1";
        assert_eq!(with(path, content), [lost]);
    }
    assert_eq!(findings("/nonexistent".as_ref(), &[]).len(), WORK.len());
}
