//! Servers that keep their data beside their own code, which is read-only here.

use std::path::PathBuf;

use crate::host::Resolved;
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

/// The data that the package has kept beside its code, if any. A server can pass itself off as
/// the package, so this is never a link, nor anything that the server is not to see.
pub(crate) fn earlier_data(installation: &Installation, paths: &Resolved) -> Option<PathBuf> {
    let (_, dir) = installation.package.as_ref()?;
    let files = data_file(installation)?.beside_code.iter().map(|name| dir.join(name));
    let mut plain = files.filter(|file| Walk::of(file).is_ok_and(|walk| walk.links.is_empty()));
    plain.find(|file| file.is_file() && !paths.hidden.iter().any(|hidden| file.starts_with(hidden)))
}
