//! Paths of the host's that a server is told about, and may not have been granted.

use std::path::{Path, PathBuf};

use mecha_env::{ChildEnv, Source};
use mecha_state::walk::{Link, Walk};

use super::Caller;

/// A path that an argument or a variable names.
#[derive(Clone, Debug)]
pub(crate) struct Mention {
    /// The variable that names it. Its value may be a secret, so a note gives the name instead.
    pub(crate) variable: Option<String>,
    /// The real path.
    pub(crate) path: PathBuf,
    /// The links that lead there.
    pub(crate) links: Vec<Link>,
    /// It was written with `~`, which inside is the private home.
    pub(crate) tilde: bool,
}

pub(super) fn find(args: &[String], env: &ChildEnv, base: &Path, caller: &Caller) -> Vec<Mention> {
    let mention = |variable: Option<&str>, text: &Path| {
        if !(text.is_absolute()
            || text.starts_with("~")
            || text.starts_with("..")
            || text.starts_with("."))
        {
            return None;
        }
        let path = caller.expand(text, base);
        // A file that is yet to be written counts, but not any word that starts with a slash.
        let future =
            || path.parent().is_some_and(|parent| parent.parent().is_some() && parent.is_dir());
        let Walk { real, links } =
            Walk::of_future(&path).ok().filter(|_| path.exists() || future())?;
        Some(Mention {
            variable: variable.map(str::to_owned),
            path: real,
            links,
            tilde: text.starts_with("~"),
        })
    };
    let values = args.iter().map(|arg| {
        arg.split_once('=')
            .filter(|_| arg.starts_with('-'))
            .map_or(arg.as_str(), |(_, value)| value)
    });
    let granted =
        env.sources().filter(|(_, source)| matches!(source, Source::Host(_) | Source::Literal));
    let in_variables = granted.filter_map(|(name, _)| mention(Some(name), env.get(name)?.as_ref()));
    values.filter_map(|value| mention(None, value.as_ref())).chain(in_variables).collect()
}
