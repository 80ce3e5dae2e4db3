//! The local files that a server's tools may come from, as far as its command line shows.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use mecha_config::McpServerConfig;

/// Files with these endings import others from around them.
const SCRIPTS: [&str; 12] =
    ["py", "js", "mjs", "cjs", "ts", "mts", "rb", "php", "pl", "lua", "go", "sh"];
const NOT_SOURCES: [&str; 4] = ["node_modules", "__pycache__", "venv", "site-packages"];

/// How many entries around the scripts are looked at, nearest first.
const MAX_ENTRIES: usize = 512;

/// Each file's inode, size and time of change. Unlike its time of modification, no copy keeps that.
#[derive(Debug, Default)]
pub(super) struct Sources(BTreeMap<PathBuf, (u64, u64, SystemTime)>);

impl Sources {
    /// The files that the command line names, and the scripts beside and below a script or module.
    /// It starts in `here`, unless it has a `cwd`.
    pub(super) fn of(server: &McpServerConfig, here: &Path) -> Self {
        let value_of = |flag| server.args.windows(2).find(|it| it[0] == flag).map(|it| &it[1]);
        let mut cwd = here.to_owned();
        cwd.extend(&server.cwd);
        // As `uv` takes it.
        cwd.extend(value_of("--directory"));
        let (mut sources, mut dirs) = (Self::default(), BTreeSet::new());
        let args = server.args.iter().chain([&server.command]).map(String::as_str);
        // The parts are for `--config=FILE` and `sh -c 'python server.py'`.
        for word in args.flat_map(|arg| arg.split([' ', '=']).chain([arg])) {
            let path = cwd.join(word);
            if sources.add(&path) && is_script(&path) {
                dirs.extend(path.parent().map(Path::to_owned));
            }
        }
        if let Some(module) = value_of("-m") {
            let top = cwd.join(module.split('.').next().unwrap_or_default());
            dirs.insert(if top.with_extension("py").is_file() { cwd } else { top });
        }
        sources.add_scripts(dirs.into_iter().collect());
        sources
    }

    /// Whether one of them has changed since `time`.
    pub(super) fn changed_since(&self, time: SystemTime) -> bool {
        self.0.values().any(|&(_, _, changed)| changed >= time)
    }

    fn add_scripts(&mut self, mut dirs: VecDeque<PathBuf>) {
        let mut room = MAX_ENTRIES;
        while let Some(dir) = dirs.pop_front().filter(|_| room > 0) {
            for entry in dir.read_dir().into_iter().flatten().flatten().take(room) {
                room -= 1;
                let (path, name) = (entry.path(), entry.file_name());
                let is_other = name.as_encoded_bytes().starts_with(b".")
                    || NOT_SOURCES.iter().any(|other| name == *other);
                match entry.file_type() {
                    _ if is_other => {}
                    Ok(kind) if kind.is_dir() => dirs.push_back(path),
                    _ if is_script(&path) => _ = self.add(&path),
                    _ => {}
                }
            }
        }
    }

    /// Says whether it is a regular file.
    fn add(&mut self, path: &Path) -> bool {
        let Some(status) = path.metadata().ok().filter(Metadata::is_file) else { return false };
        let (seconds, nanos) = (status.ctime().try_into(), status.ctime_nsec().try_into());
        let since_epoch = Duration::new(seconds.unwrap_or(0), nanos.unwrap_or(0));
        let changed = SystemTime::UNIX_EPOCH + since_epoch;
        self.0.insert(path.to_owned(), (status.ino(), status.len(), changed));
        true
    }
}

fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|ending| SCRIPTS.iter().any(|known| ending == *known))
}
