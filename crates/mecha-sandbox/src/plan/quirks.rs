//! Servers that keep their data beside their own code, which is read-only here.

use std::path::PathBuf;

use crate::host::Facts;
use crate::host::walk::Walk;
use crate::runtime::Installation;

/// How to make one package keep its data in its private home.
pub(super) struct DataFile {
    package: &'static str,
    /// Its command, by which it is known inside an image.
    command: &'static str,
    /// The variable that says where.
    pub(super) variable: &'static str,
    /// The file's name in the home.
    pub(super) name: &'static str,
    /// Where it is kept without the variable, inside the package, newest form first.
    beside_code: &'static [&'static str],
}

const DATA_FILES: [DataFile; 1] = [DataFile {
    package: "@modelcontextprotocol/server-memory",
    command: "mcp-server-memory",
    variable: "MEMORY_FILE_PATH",
    name: "memory.jsonl",
    beside_code: &["dist/memory.jsonl", "dist/memory.json"],
}];

pub(super) fn data_file(installation: &Installation) -> Option<&'static DataFile> {
    DATA_FILES.iter().find(|file| match &installation.package {
        Some((package, _)) => file.package == package,
        None => installation.program.ends_with(file.command),
    })
}

/// The newest data that the package has kept beside its code, here or in a copy that `npx` made.
/// A server can pass itself off as the package, so this is never a link, nor a hidden file.
pub(crate) fn earlier_data(facts: &Facts) -> Option<PathBuf> {
    let data = data_file(&facts.installation)?;
    // Only the user's own command line can name the package, and so lay claim to npx's data.
    let named = facts.package.as_ref().is_some_and(|package| package.name == data.package);
    let cache = facts
        .caller
        .home
        .as_ref()
        .filter(|_| named)
        .and_then(|home| Walk::of(&home.join(".npm/_npx")).ok());
    let copies =
        cache.into_iter().flat_map(|cache| std::fs::read_dir(cache.real)).flatten().flatten();
    let copies = copies.map(|copy| copy.path().join("node_modules").join(data.package));
    let dirs = facts.installation.package.iter().map(|(_, dir)| dir.clone()).chain(copies);
    let files = dirs.flat_map(|dir| data.beside_code.iter().map(move |name| dir.join(name)));
    let plain = files
        .filter(|file| file.is_file() && Walk::of(file).is_ok_and(|walk| walk.links.is_empty()));
    let shown =
        plain.filter(|file| !facts.paths.hidden.iter().any(|hidden| file.starts_with(hidden)));
    shown.min_by_key(|file| {
        std::cmp::Reverse(file.metadata().and_then(|status| status.modified()).ok())
    })
}
