//! An entry that a team can commit: its `--origin` and its paths are relative to its project.

use std::path::{Component, Path, PathBuf};

use mecha_config::{Dialect, Loader, Outline, RawCommand, RawEntry, RawServer};
use mecha_env::HostEnv;

use crate::grants::{Grant, PathContext, ProposedGrants, Word};
use crate::manage::{Flag, Paths};
use crate::proposal::flag;
use crate::{Config, Launcher, status};

/// The project of the entry `name` of the file at the relative path `origin`: the nearest directory
/// at or above `start` whose file has that entry. Clients start a server anywhere in its project.
pub fn project_of_entry(name: &str, origin: &Path, start: &Path) -> Option<PathBuf> {
    origin.components().all(|part| matches!(part, Component::Normal(_))).then_some(())?;
    let own = Flag::new("origin", origin.to_str()?);
    let is_it = |entry: &RawEntry| match &entry.server {
        Ok(RawServer::Local(local)) if entry.name == name => {
            let words = [&local.command].into_iter().chain(&local.args).map(String::as_str);
            Flag::all_in(&Vec::from_iter(words)).iter().flatten().any(|(flag, _)| *flag == own)
        }
        _ => false,
    };
    let loader = Loader::from_env();
    let has_it = |project: &&Path| {
        let file = Some(project.join(origin)).filter(|file| file.is_file());
        let outline = file.and_then(|file| Outline::of(&loader, &loader.read(file).ok()?).ok());
        outline.is_some_and(|outline| outline.entries.iter().any(is_it))
    };
    start.ancestors().find(has_it).map(Path::to_owned)
}

/// The flags that say whose command it is, unless its client may start it outside the project,
/// where the search would find another project's file.
pub(crate) fn identity(
    config: &Config,
    entry: &RawEntry,
    command: &RawCommand,
) -> Option<Vec<Vec<String>>> {
    let project = config.project.as_ref()?;
    let origin = config.path().strip_prefix(project).ok()?.to_str()?;
    let holds_home = config.loader.home().is_some_and(|home| home.starts_with(project));
    let starts_inside = command.cwd.is_none() || config.start(entry).starts_with(project);
    if holds_home || command.has_ignored_cwd || !starts_inside {
        return None;
    }
    let mut identity = vec![flag("--entry", &entry.name), flag("--origin", origin)];
    // An editor may start its servers in the home, or in another folder of its window.
    let is_editor = matches!(config.dialect(), Dialect::Cursor | Dialect::VsCode);
    identity.extend(is_editor.then(|| flag("--project", "${workspaceFolder}")));
    Some(identity)
}

/// Writes the paths of `grants` from the project or the home, and gives the program to name.
pub(crate) fn rewrite(
    grants: &mut ProposedGrants,
    context: &PathContext,
    command: &RawCommand,
    launcher: &Launcher,
) -> String {
    let paths = Paths {
        base: context.project.clone().unwrap_or_default(),
        home: context.home.clone(),
        is_portable: true,
    };
    let own = || command.args.iter().chain(command.env.iter().map(|(_, value)| value));
    for Grant { flag, word, .. } in &mut grants.list {
        let Some(Word { written, value }) = word else { continue };
        // A relative path was judged from where the server starts, and will be read from the project.
        if ["--ro", "--rw", "--workspace"].contains(&*flag)
            && context.start != paths.base
            && let Some(relative) = value.as_deref().map(Path::new)
            && relative.is_relative()
            && !relative.starts_with("~")
        {
            let path = context.start.join(relative);
            *written = path.canonicalize().unwrap_or(path).display().to_string();
        }
        let path = Path::new(written);
        // A path that the entry spells out is the same one for everybody.
        let is_spelt_out = !path.starts_with(&paths.base) && own().any(|it| it.contains(&*written));
        if path.is_absolute() && !is_spelt_out {
            *written = paths.write(path);
        }
    }
    if first_on_path(&launcher.host) == launcher.program.canonicalize().ok() {
        return status::LAUNCHER.to_owned();
    }
    let note = "PATH does not find this mecha-run, so the entry has its absolute path; \
        change that to `mecha-run` before you commit it";
    grants.notes.push(note.to_owned());
    launcher.program.display().to_string()
}

fn first_on_path(host: &HostEnv) -> Option<PathBuf> {
    let mut directories = host.text("PATH")?.split(':').map(Path::new);
    let found = directories.find(|directory| directory.join(status::LAUNCHER).is_file())?;
    found.is_absolute().then(|| found.join(status::LAUNCHER).canonicalize().ok())?
}
