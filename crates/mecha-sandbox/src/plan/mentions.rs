//! What to say of the paths that a server is told about, and will not find.

use mecha_rules::rules::system::IMAGE_DIRECTORIES;

use super::tree::{Tree, View};
use crate::host::Mention;
use crate::{Files, Program, SandboxError};

/// A data file in the private `/tmp` would take every write and be gone at exit.
pub(super) fn refuse_lost_data(
    program: &Program,
    files: &Files,
    tree: &Tree,
) -> Result<(), SandboxError> {
    let Some(variable) = program.data_file().map(|file| file.variable) else { return Ok(()) };
    let mention = files.mentions.iter().find(|it| it.variable.as_deref() == Some(variable));
    if mention.is_none_or(|mention| tree.view(&mention.path) != View::Scratch) {
        return Ok(());
    }
    Err(SandboxError::policy(format!("{variable} names a file that would be lost at exit")).with_help(
        "grant its directory with --rw, or leave the variable out to keep the data in the private home",
    ))
}

pub(super) fn notes(files: &Files, tree: &Tree, is_image: bool) -> Vec<String> {
    let is_found = |Mention { path, tilde, .. }: &Mention| {
        files.aliases.in_container.iter().any(|(link, _)| path.starts_with(&link.path))
            || is_image && IMAGE_DIRECTORIES.iter().any(|dir| path.starts_with(dir))
            || *tilde && files.aliases.in_home.iter().any(|link| path.starts_with(&link.target))
    };
    let mentions = files.mentions.iter().filter(|mention| !is_found(mention));
    mentions.filter_map(|mention| not_granted(mention, tree)).collect()
}

fn not_granted(mention: &Mention, tree: &Tree) -> Option<String> {
    let path = mention.path.display();
    let own = ["/dev", "/proc", "/mecha"].iter().any(|own| mention.path.starts_with(own));
    let shown = own || !matches!(tree.view(&mention.path), View::Empty | View::Scratch);
    match &mention.variable {
        None if mention.tilde => Some(format!(
            "in an argument, ~ is the server's private home; to mean {path}, write that and grant it with --ro or --rw"
        )),
        _ if shown || mention.tilde => None,
        None => Some(format!(
            "an argument names {path}, which was not granted; add --ro {0} or --rw {0}",
            mecha_rules::shell_word(&mention.path.to_string_lossy())
        )),
        Some(name) => {
            Some(format!("{name} names a path that was not granted; add it with --ro or --rw"))
        }
    }
}
