//! The user's variables that `mecha-run` needs, and that some clients do not pass on to it.

use std::path::Path;

use mecha_config::{Dialect, RawCommand};
use mecha_env::{HostEnv, PROXY_VARIABLES};

use crate::grants::DIRECTORIES;

fn network() -> impl Iterator<Item = &'static str> {
    PROXY_VARIABLES.into_iter().chain(["SSL_CERT_FILE", "SSL_CERT_DIR"])
}

/// The names to add to a Codex entry's `env_vars`. A proxy's URL may hold a password, so it is no
/// argument.
pub(crate) fn env_vars(
    dialect: Dialect,
    command: &RawCommand,
    host: &HostEnv,
) -> Vec<&'static str> {
    let names = network().filter(|name| host.text(name).is_some()).chain(moved(host));
    names.filter(|name| dialect == Dialect::Codex && !is_named(command, name)).collect()
}

/// Whether a name in `env_vars` is there for `mecha-run`, and so is no reason for a grant.
pub(crate) fn is_for_launcher(dialect: Dialect, name: &str) -> bool {
    dialect == Dialect::Codex
        && (network().any(|variable| variable == name)
            || DIRECTORIES.iter().any(|(variable, _)| *variable == name))
}

/// What to tell a user whose client starts this entry without the variables that move the store.
pub fn second_store(dialect: Dialect, command: &RawCommand, host: &HostEnv) -> Option<String> {
    let step = match dialect {
        Dialect::Codex => "add each name to its `env_vars`",
        Dialect::ClaudeDesktop => "set each to your value in its `env`",
        _ => return None,
    };
    let names = Vec::from_iter(moved(host).filter(|name| !is_named(command, name))).join(", ");
    (!names.is_empty()).then(|| {
        format!(
            "{dialect} withholds {names}, so its packages, home and logins are in the default places\n \
             help: {step}; to keep a home that it has, move that from \
             ~/.local/share/mecha/homes/v1 to the same place under XDG_DATA_HOME"
        )
    })
}

/// The variables that put one of mecha's directories elsewhere than its default.
fn moved(host: &HostEnv) -> impl Iterator<Item = &'static str> {
    let is_moved = |(name, default): &(&str, &str)| {
        let default = host.text("HOME").map(|home| Path::new(home).join(default));
        let value = host.text(name).map(Path::new);
        value.is_some_and(|value| value.is_absolute() && Some(value) != default.as_deref())
    };
    DIRECTORIES.into_iter().filter(is_moved).map(|(name, _)| name)
}

fn is_named(command: &RawCommand, name: &str) -> bool {
    let set = command.env.iter().map(|(name, _)| name);
    set.chain(command.passed.iter().flatten()).any(|named| named == name)
}
