//! Telling the user of the links that keep one store for clients that pass no `XDG_*`.

use mecha::env::inert_line;
use mecha_state::MovedDir;

use crate::failure::Failure;
use crate::output;

pub(crate) const MERGE: &str = "close your clients, and run `mecha-run store merge`";

pub(crate) fn moved() -> Vec<MovedDir> {
    MovedDir::find(|name| std::env::var_os(name))
}

/// What comes of a directory that is not linked.
pub(crate) fn consequence(dir: &MovedDir) -> String {
    let (default, named) = (dir.default.display(), dir.named.display());
    format!("a client that passes no XDG_* variable, such as Codex, uses {default}, not {named}")
}

/// Makes each link that needs nothing moved.
pub(crate) fn link() {
    for dir in moved() {
        let note = match (!dir.is_split()).then(|| dir.link()) {
            Some(Ok(())) => linked(&dir) + ", for clients that pass no XDG_* variable",
            Some(Err(error)) => format!("{}: no link can be made: {error}", consequence(&dir)),
            None => format!("{}; {MERGE}", consequence(&dir)),
        };
        output::message("note", &note);
    }
}

/// `mecha-run store merge`.
pub(crate) async fn merge() -> Result<(), Failure> {
    let moved = moved();
    for dir in &moved {
        let aside = dir.merge().map_err(|error| {
            let (default, named) = (dir.default.display(), dir.named.display());
            Failure::other(format!("cannot merge {default} into {named}: {error}"))
        })?;
        let rest =
            aside.map(|it| format!("; packages, and what both had, are in {}", it.display()));
        output::result(inert_line(&(linked(dir) + &rest.unwrap_or_default())) + "\n").await?;
    }
    if moved.is_empty() {
        output::result("there is one store, and nothing to merge\n".to_owned()).await?;
    }
    Ok(())
}

fn linked(dir: &MovedDir) -> String {
    format!("{} now links to {}", dir.default.display(), dir.named.display())
}
