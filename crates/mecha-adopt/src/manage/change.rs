//! What `allow` or `revoke` asks for, and which of a server's flags that adds and removes.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Flag;

/// The policy flags that take something away, or that choose among things. Any other is a grant.
const NOT_GRANTS: [&str; 12] = [
    "backend",
    "cpus",
    "ephemeral",
    "hide",
    "image",
    "memory",
    "min-release-age",
    "no-workspace",
    "pids",
    "read-only",
    "user",
    "workspace",
];

/// A policy flag that the user gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicyFlag {
    /// As it was typed.
    pub flag: Flag,
    /// A server can have several of these.
    pub repeats: bool,
    /// If its value is a path, the absolute one that the user's shell means by it.
    pub path: Option<PathBuf>,
}

/// A change to one server's policy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// Adds these flags, in place of any that they contradict.
    Allow(Vec<PolicyFlag>),
    /// Takes these flags away.
    Revoke(Vec<PolicyFlag>),
    /// Takes away every grant that is made by a flag with one of these names.
    RevokeAll(Vec<String>),
}

/// What the paths of one server's flags mean.
#[derive(Clone, Debug, Default)]
pub struct Paths {
    /// Where a relative one starts.
    pub base: PathBuf,
    /// What `~` is.
    pub home: Option<PathBuf>,
    /// New ones are written from those two, so that the file works on another machine.
    pub is_portable: bool,
}

/// What a change comes to for one server.
#[derive(Default)]
pub(super) struct Outcome {
    /// The places of the flags that go, in order.
    pub(super) removed: Vec<usize>,
    /// The new flags as they are to be written, each with whether it repeats.
    pub(super) added: Vec<(Flag, bool)>,
    /// Those that it has already, or for a revocation, that it does not have.
    pub(super) idle: Vec<Flag>,
}

impl Change {
    /// `present` is the server's flags, each as it is written and with its client's variables expanded.
    pub(super) fn outcome(&self, present: &[(Flag, Flag)], paths: &Paths) -> Outcome {
        let mut outcome = Outcome::default();
        let places = |test: &dyn Fn(&Flag, &Flag) -> bool| {
            Vec::from_iter((0..present.len()).filter(|at| test(&present[*at].0, &present[*at].1)))
        };
        match self {
            Self::Allow(flags) => {
                for new in flags {
                    let written = new.written(paths);
                    let is_same = |_: &Flag, old: &Flag| {
                        new.names(old, paths) && (new.path.is_some() || *old == new.flag)
                    };
                    outcome.removed.extend(places(&|written, old| {
                        new.replaces(old, paths) && !is_same(written, old)
                    }));
                    if !places(&is_same).is_empty() {
                        outcome.idle.push(written);
                    } else if outcome.added.iter().all(|(other, _)| *other != written) {
                        outcome.added.push((written, new.repeats));
                    }
                }
            }
            Self::Revoke(flags) => {
                for gone in flags {
                    let found = places(&|written, old| {
                        gone.names(old, paths) || (written != old && *written == gone.flag)
                    });
                    outcome.idle.extend(found.is_empty().then(|| gone.flag.clone()));
                    outcome.removed.extend(found);
                }
            }
            Self::RevokeAll(names) => {
                let has_workspace = present.iter().all(|(flag, _)| flag.name != "no-workspace");
                outcome.removed = places(&|_, old| {
                    names.contains(&old.name) && paths.is_grant(old, has_workspace)
                });
            }
        }
        outcome.removed.sort_unstable();
        outcome.removed.dedup();
        outcome
    }
}

impl PolicyFlag {
    /// Whether `other` is this flag for the same thing, such as the same path or the same variable.
    fn names(&self, other: &Flag, paths: &Paths) -> bool {
        self.flag.name == other.name
            && match &self.path {
                Some(path) => paths.is_named_by(path, other),
                None => {
                    !self.repeats
                        || subject(&self.flag).eq_ignore_ascii_case(subject(other))
                            && (other.name != "env" || subject(&self.flag) == subject(other))
                }
            }
    }

    fn replaces(&self, other: &Flag, paths: &Paths) -> bool {
        let setting = |flag: &Flag| flag.name.trim_start_matches("no-").to_owned();
        match &self.path {
            _ if !self.repeats => setting(&self.flag) == setting(other),
            Some(path) => {
                ["ro", "rw", "hide"].contains(&&*other.name) && paths.is_named_by(path, other)
            }
            None => self.names(other, paths),
        }
    }

    fn written(&self, paths: &Paths) -> Flag {
        match &self.path {
            Some(path) => Flag::new(&self.flag.name, &paths.write(path)),
            None => self.flag.clone(),
        }
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The NAME of `NAME=VALUE`, or else the whole value.
fn subject(flag: &Flag) -> &str {
    flag.value.as_deref().and_then(|value| value.split('=').next()).unwrap_or_default()
}

impl Flag {
    /// Whether taking it away can let the server do more.
    pub fn may_restrict(&self) -> bool {
        NOT_GRANTS.contains(&&*self.name) && self.value.as_deref() != Some("none")
    }
}

impl Paths {
    /// The absolute path that `written` stands for.
    pub fn read(&self, written: impl AsRef<Path>) -> PathBuf {
        let path = match (written.as_ref().strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.base.join(written),
        };
        path.components().collect()
    }

    /// How an absolute path is written.
    pub(crate) fn write(&self, path: &Path) -> String {
        let base = Some(&self.base).filter(|base| {
            base.parent().is_some() && !self.home.as_ref().is_some_and(|it| it.starts_with(base))
        });
        let below = |(base, name): (Option<&PathBuf>, &str)| {
            let rest = path.strip_prefix(base.filter(|_| self.is_portable)?).ok()?;
            Some(Path::new(name).join(rest).components().collect())
        };
        let path = [(base, "."), (self.home.as_ref(), "~")]
            .into_iter()
            .find_map(below)
            .unwrap_or_else(|| path.to_owned());
        path.display().to_string()
    }

    fn is_named_by(&self, path: &Path, flag: &Flag) -> bool {
        flag.value.as_ref().is_some_and(|value| real(&self.read(value)) == real(path))
    }

    /// A variable that is set to a value takes nothing from the host, and `--ro` inside the
    /// workspace keeps the server from writing there, unless it opens a secret name.
    fn is_grant(&self, flag: &Flag, has_workspace: bool) -> bool {
        let value = flag.value.as_deref().unwrap_or_default();
        let has_home = self.home.as_ref().is_some_and(|home| home.starts_with(&self.base));
        match &*flag.name {
            "env" => !value.contains('='),
            "ro" => {
                let (path, base) = (real(&self.read(value)), real(&self.base));
                let opens =
                    |it: &Path| it != base && it.starts_with(&base) && mecha_rules::is_listed(it);
                !has_workspace
                    || has_home
                    || !path.starts_with(&base)
                    || path.ancestors().any(opens)
            }
            _ => !flag.may_restrict(),
        }
    }
}
