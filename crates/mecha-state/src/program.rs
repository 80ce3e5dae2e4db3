//! Where `mecha-run` is. `npx`, `uvx` and their like run it from a cache that may be emptied at any
//! time, so `protect` then makes a copy for entries to name.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::{AtomicFile, Dirs, make_private_parent};

const NAME: &str = "mecha-run";

/// The running program, and the place for its copy.
#[derive(Clone, Debug)]
pub struct Program {
    /// Its real path.
    pub running: PathBuf,
    /// In the state directory, which no server can be granted.
    copy: Option<PathBuf>,
}

impl Program {
    /// This process's.
    pub fn find() -> io::Result<Self> {
        let path = env::current_exe()?;
        // Linux adds this to the path of a program whose file has been replaced.
        let replaced = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
        let running = replaced.map_or(&*path, Path::new).canonicalize()?;
        let copy =
            Dirs::find(|name| env::var_os(name)).state.map(|state| state.join("bin").join(NAME));
        Ok(Self { running, copy })
    }

    /// The copy, which need not exist yet, if this program is in a cache.
    fn needed_copy(&self) -> Option<&Path> {
        self.copy.as_deref().filter(|_| is_cached(&self.running))
    }

    /// The path that outlasts a cache.
    pub fn lasting(&self) -> &Path {
        self.needed_copy().unwrap_or(&self.running)
    }

    /// The same, or a link to it on `PATH`, which survives an upgrade that moves the program.
    pub fn for_entries(&self) -> PathBuf {
        // It never moves, and `npx` puts a project's `node_modules/.bin` on `PATH`.
        if let Some(copy) = self.needed_copy() {
            return copy.to_owned();
        }
        // A project, or a server that works in it, could point its link elsewhere later.
        let home = env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
        let project = env::current_dir().ok().filter(|here| !home.starts_with(here));
        let is_in_project = |link: &Path| {
            let mut real = link.ancestors().skip(1).filter_map(|above| above.canonicalize().ok());
            project.as_ref().is_some_and(|project| real.any(|above| above.starts_with(project)))
        };
        let path = env::var_os("PATH").unwrap_or_default();
        let mut links = env::split_paths(&path).map(|directory| directory.join(NAME));
        let is_this = |link: &PathBuf| {
            link.is_absolute()
                && !is_cached(link)
                && !is_in_project(link)
                && link.canonicalize().is_ok_and(|real| real == self.lasting())
        };
        links.find(is_this).unwrap_or_else(|| self.lasting().to_owned())
    }

    /// Makes the copy if it is needed, and updates one that entries may already name.
    pub fn refresh_copy(&self) -> Result<(), String> {
        let is_used = |copy: &&Path| copy.exists() || self.needed_copy().is_some();
        let Some(copy) = self.copy.as_deref().filter(is_used) else { return Ok(()) };
        let write = || {
            let content = fs::read(&self.running)?;
            if fs::read(copy).is_ok_and(|held| held == content) {
                return Ok(());
            }
            make_private_parent(copy)?;
            AtomicFile::beside(copy, 0o700)?.holding(content)?.commit()
        };
        write().map_err(|error| crate::write_error(copy, &error))
    }
}

/// The first word of a command that the user is told to run, not yet quoted. Whoever runs
/// `mecha-run` from a cache, or its copy, does not have it on `PATH`.
pub fn command() -> String {
    let path = Program::find().ok().filter(|it| it.running.ends_with(NAME)).and_then(|it| {
        let copy = it.copy.as_ref().and_then(|copy| copy.canonicalize().ok());
        let is_off_path = is_cached(&it.running) || copy.as_ref() == Some(&it.running);
        is_off_path.then(|| copy.unwrap_or(it.running))
    });
    path.and_then(|path| path.into_os_string().into_string().ok()).unwrap_or(NAME.to_owned())
}

fn is_cached(program: &Path) -> bool {
    // Those of npx, pnpm and Yarn, Bun, and uv.
    let is_cache = |name: &str| {
        ["_npx", "dlx"].contains(&name)
            || ["dlx-", "bunx-", ".bunx-", "archive-v"].iter().any(|start| name.starts_with(start))
    };
    // pipx's cache has no fixed name. It is tagged, and holds virtual environments.
    let mut above = program.ancestors().skip(2);
    let is_in_venv = above.next().is_some_and(|prefix| prefix.join("pyvenv.cfg").exists());
    program.iter().filter_map(|name| name.to_str()).any(is_cache)
        || (is_in_venv && above.next().is_some_and(|dir| dir.join("CACHEDIR.TAG").exists()))
}
