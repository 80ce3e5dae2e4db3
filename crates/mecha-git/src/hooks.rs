//! Every path that git runs, or takes config from.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Component, Path, PathBuf};

use crate::Layout;
use crate::command::{self, Word};
use crate::config::{MAX_DEPTH, MAX_FILES, Setting, expand, parse};

/// The settings whose value is a command, by section, with any subsection. `*` is every name.
#[rustfmt::skip]
const COMMANDS: [(&str, &[&str]); 23] = [
    ("browser", &["cmd", "path"]),
    ("core", &["alternaterefscommand", "askpass", "editor", "fsmonitor", "gitproxy", "pager", "sshcommand"]),
    ("credential", &["helper"]),
    ("diff", &["command", "external", "textconv"]),
    ("difftool", &["cmd", "path"]),
    ("filter", &["clean", "process", "smudge"]),
    ("gc", &["recentobjectshook"]),
    ("gpg", &["defaultkeycommand", "program"]),
    ("guitool", &["cmd"]),
    ("hook", &["command"]),
    ("imap", &["tunnel"]),
    ("interactive", &["difffilter"]),
    ("lfs", &["clean", "path", "smudge"]),
    ("man", &["cmd", "path"]),
    ("merge", &["driver"]),
    ("mergetool", &["cmd", "path"]),
    ("pager", &["*"]),
    ("remote", &["receivepack", "uploadpack"]),
    ("sendemail", &["cccmd", "headercmd", "sendmailcmd", "smtpserver", "tocmd"]),
    ("sequence", &["editor"]),
    ("submodule", &["update"]),
    ("tar", &["command"]),
    ("trailer", &["cmd", "command"]),
];

/// The hooks in githooks(5).
const HOOKS: &str = "applypatch-msg commit-msg fsmonitor-watchman p4-changelist p4-post-changelist \
    p4-pre-submit p4-prepare-changelist post-applypatch post-checkout post-commit \
    post-index-change post-merge post-receive post-rewrite post-update pre-applypatch pre-auto-gc \
    pre-commit pre-merge-commit pre-push pre-rebase pre-receive prepare-commit-msg proc-receive \
    push-to-checkout reference-transaction sendemail-validate update";

/// A config includes more than [`MAX_FILES`] files, so what it names is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooManyIncludes;

/// Whether this setting can name something that git runs.
pub fn names_code(setting: &Setting) -> bool {
    // Without its `!`, an alias is only arguments for git.
    if setting.section == "alias" {
        return setting.bytes().starts_with(b"!");
    }
    let has_name = |names: &[&str]| names == ["*"] || names.contains(&setting.name.as_str());
    setting.is("core", "hookspath")
        || COMMANDS.iter().any(|(section, names)| setting.section == *section && has_name(names))
}

/// Every path that git runs or takes config from in this repository, whether or not it exists: the
/// hooks directories, the config files, and the files that commands in them name.
///
/// `inherited` is the user's own config, of which only what [`names_code`] matters. `read` gives a
/// config file's content, as [`mecha_state::untrusted::bytes`] does. Every include counts, whatever its condition,
/// since a checkout can change that. The paths may hold links and `..`. None is the work tree or a
/// directory above it.
pub fn paths_run(
    repository: &Layout,
    home: Option<&Path>,
    inherited: &[Setting],
    read: &mut dyn FnMut(&Path) -> Option<Vec<u8>>,
) -> Result<Vec<PathBuf>, TooManyIncludes> {
    let Layout { work_tree, dir, common } = repository;
    let mut paths = vec![common.join("hooks")];
    paths.extend(inherited.iter().flat_map(|setting| named_by(setting, work_tree, home)));
    let mut queue = VecDeque::from([(common.join("config"), 0), (dir.join("config.worktree"), 0)]);
    let mut seen = BTreeSet::new();
    while let Some((file, depth)) = queue.pop_front() {
        if depth > MAX_DEPTH || holds(&file, work_tree) {
            continue;
        }
        paths.push(file.clone());
        // A link to a file is another config: its includes are taken from beside the link.
        let real_dir = file.parent().map(resolve);
        if !seen.insert((real_dir, file.file_name().map(ToOwned::to_owned))) {
            continue;
        }
        if seen.len() > MAX_FILES {
            return Err(TooManyIncludes);
        }
        for setting in parse(&read(&file).unwrap_or_default()) {
            if let Some(beside) = file.parent().filter(|_| setting.is_include()) {
                queue.push_back((beside.join(setting.path(home)), depth + 1));
            }
            paths.extend(named_by(&setting, work_tree, home));
        }
    }
    let paths = paths.iter().map(|path| path.components().collect());
    Ok(paths.collect::<BTreeSet<PathBuf>>().into_iter().collect())
}

fn named_by(setting: &Setting, work_tree: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    if setting.bytes().is_empty() || !names_code(setting) {
        return Vec::new();
    }
    if setting.is("core", "hookspath") {
        let dir = work_tree.join(setting.path(home));
        if holds(&dir, work_tree) {
            return HOOKS.split(' ').map(|hook| dir.join(hook)).collect();
        }
        return vec![dir];
    }
    // A file that a hook is given may be its config, as in `make -f checks.mk`. One that an alias
    // is given is more likely the user's work, as in `!git add README.md`.
    let with_arguments = setting.section != "alias";
    let words = command::words(setting.without_optional());
    let files = words.into_iter().filter_map(|Word { text, is_run }| {
        let path = work_tree.join(expand(&text, home));
        let counts = if is_run { !path.is_dir() } else { with_arguments && path.is_file() };
        (counts && !holds(&path, work_tree)).then_some(path)
    });
    files.collect()
}

/// Whether `path` is the work tree or a directory above it.
fn holds(path: &Path, work_tree: &Path) -> bool {
    work_tree.starts_with(resolve(path))
}

/// The real path, or for one that does not exist, the path without `..`.
fn resolve(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let mut lexical = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => _ = lexical.pop(),
                component => lexical.push(component),
            }
        }
        lexical
    })
}
