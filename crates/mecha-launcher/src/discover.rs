//! Config discovery: the user's own `mecha.toml`, and that of a [trusted](crate::trust) project.
//!
//! This is what `mecha-run` does when it is given no command and no `--config`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use mecha_config::{ConfigErrorKind, ConfigFile, Loader, Snapshot};

use crate::trust::{self, TrustError};

pub(crate) const FILE_NAME: &str = "mecha.toml";

/// The servers for a user who works in the absolute directory `here`: the [`files`], [merged](merge).
pub fn load(loader: &Loader, here: &Path) -> Result<ConfigFile, TrustError> {
    let parsed = files(loader, here)?.into_iter().map(|snapshot| loader.parse(&snapshot));
    Ok(parsed.collect::<Result<Vec<_>, _>>()?.into_iter().reduce(merge).unwrap_or_default())
}

/// The user's file and then the project's, where they exist.
///
/// A project's file that is not trusted is left out with a warning, or is the error if the user has
/// no file of their own.
pub fn files(loader: &Loader, here: &Path) -> Result<Vec<Snapshot>, TrustError> {
    let mut files = match loader.user_file().map(|path| loader.read(path)) {
        Some(Err(error)) if error.kind() == ConfigErrorKind::NotFound => Vec::new(),
        user => Vec::from_iter(user.transpose()?),
    };
    match project_file(loader, here).map(|path| trust::read(loader, &path)).transpose() {
        Err(error) if !files.is_empty() => tracing::warn!("{error}"),
        project => files.extend(project?),
    }
    Ok(files)
}

/// The nearest `mecha.toml` at or above `here`, trusted or not, unless that is the user's own.
pub fn project_file(loader: &Loader, here: &Path) -> Option<PathBuf> {
    let user = loader.user_file().and_then(|file| file.parent()?.canonicalize().ok());
    let directory = here.ancestors().find(|dir| dir.join(FILE_NAME).is_file())?;
    (user != directory.canonicalize().ok()).then(|| directory.join(FILE_NAME))
}

/// Joins the two files. The project's entry replaces the user's of the same name. The interlock
/// spans both, so a project can only make it stricter, and only by setting it. Who may call a
/// gateway is for the user's file alone to say, since they would reach the user's servers.
pub fn merge(mut user: ConfigFile, project: ConfigFile) -> ConfigFile {
    let servers = project.entries.iter().map(|entry| &entry.name);
    let taken: HashSet<_> = servers.chain(project.groups.iter().map(|group| &group.name)).collect();
    let mut keep = |name: &String| {
        let replaced = taken.contains(name);
        user.notes.extend(replaced.then(|| format!("the project's {name:?} replaces your own")));
        !replaced
    };
    user.entries.retain(|entry| keep(&entry.name));
    user.groups.retain(|group| keep(&group.name));
    // A project's server must not join a group of the user's.
    for group in &mut user.groups {
        group.members.retain(|member| !taken.contains(member));
    }
    user.groups.retain(|group| !group.members.is_empty());

    if project.sets_interlock {
        user.interlock = user.interlock.max(project.interlock);
    }
    if !project.callers.is_empty() {
        let note = "the project's `credentials` and `oidc` are ignored beside your own mecha.toml; \
                    `--config` serves its file alone";
        user.notes.push(note.to_owned());
    }
    user.entries.extend(project.entries);
    user.groups.extend(project.groups);
    user.notes.extend(project.notes);
    user
}

#[cfg(test)]
#[test]
fn a_project_neither_weakens_the_interlock_nor_joins_a_group_of_the_users() {
    let directory = tempfile::tempdir().unwrap();
    let load = |text: &str| {
        let path = directory.path().join("mecha.toml");
        std::fs::write(&path, format!("servers.a.command = 'a'\n{text}")).unwrap();
        Loader::from_env().load(path).unwrap()
    };
    let users = load("interlock = 'ask'\nservers.b.command = 'b'\ngroups.g.members = ['a', 'b']");
    let merged = merge(users.clone(), load("interlock = 'off'"));
    assert_eq!(merged.interlock.to_string(), "ask");
    assert_eq!(merged.groups[0].members, ["b"]);
    assert_eq!(merge(users, load("interlock = 'block'")).interlock.to_string(), "block");
    let mode = |users, project| merge(load(users), load(project)).interlock.to_string();
    assert_eq!(mode("interlock = 'alert'", ""), "alert");
    assert_eq!(mode("", "interlock = 'alert'"), "auto");
}
