//! Servers that keep their data beside their own code, which is read-only here.

use std::path::{Path, PathBuf};

use mecha_state::walk::Walk;

/// How to make one package keep its data in its private home.
pub struct DataFile {
    /// The npm package.
    pub package: &'static str,
    /// Its command, by which it is known inside an image.
    command: &'static str,
    /// The variable that says where.
    pub variable: &'static str,
    /// The file's name in the home.
    pub name: &'static str,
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

impl DataFile {
    /// That of an npm package or, where none is known, of a program.
    pub fn of(package: Option<&str>, program: &Path) -> Option<&'static Self> {
        DATA_FILES.iter().find(|file| match package {
            Some(package) => file.package == package,
            None => program.ends_with(file.command),
        })
    }

    /// The newest data that the package has kept beside its code: in `installed`, or in a copy that
    /// `npx` made in `home`. A server can pretend to be the package, so links and `hidden` files
    /// are skipped.
    pub fn earlier(
        &self,
        installed: Option<&Path>,
        home: Option<&Path>,
        hidden: &[PathBuf],
    ) -> Option<PathBuf> {
        let cache = home.and_then(|home| Walk::of(&home.join(".npm/_npx")).ok());
        let copies = cache.into_iter().flat_map(|cache| std::fs::read_dir(cache.real)).flatten();
        let copies =
            copies.flatten().map(|copy| copy.path().join("node_modules").join(self.package));
        let dirs = installed.map(Path::to_owned).into_iter().chain(copies);
        dirs.flat_map(|dir| self.beside_code.iter().map(move |name| dir.join(name)))
            .filter(|file| file.is_file() && Walk::of(file).is_ok_and(|walk| walk.links.is_empty()))
            .filter(|file| !hidden.iter().any(|hidden| file.starts_with(hidden)))
            .min_by_key(|file| std::cmp::Reverse(file.metadata().and_then(|it| it.modified()).ok()))
    }
}
