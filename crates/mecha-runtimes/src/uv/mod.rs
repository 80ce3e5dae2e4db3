//! `uv run`: starting a command in the project's environment, or in one from the store.
//!
//! uv replaces an environment whose Python it cannot see, and reads settings from files that a
//! server can write. So mecha runs the command that uv would run, without uv. Where uv must run, as
//! in a wrapper, that Python is mounted and uv is told not to sync.

mod line;
mod missing;
mod mounts;
mod outdated;
mod project;
mod rewrite;

use std::path::{Path, PathBuf};

use mecha_state::walk::{Tainted, Walk};

pub(super) use self::line::Line;
pub use self::missing::{Missing, identity_of_uv_run, missing_for_uv_run};
use self::project::Project;
use super::header::Header;
use super::{Query, python, read, search};

const PROJECT_ENVIRONMENT: &str = "UV_PROJECT_ENVIRONMENT";

/// A `uv run` line, with the paths that it refers to.
pub(super) struct Run {
    line: Line,
    /// Where the command starts, with links left as they are.
    cwd: PathBuf,
    project: Option<Project>,
    /// Where the environment is, or would be made. Without a project there may be none.
    environment: Option<PathBuf>,
    /// A link on the way to the project that a server could have planted.
    planted: Option<PathBuf>,
    is_on_path: bool,
    /// The inline metadata of its script.
    metadata: Option<String>,
    /// The user wants the environment as it is.
    is_unsynced: bool,
    /// The venv in the store that has what was missing.
    fetched: Option<PathBuf>,
    tainted: Tainted,
}

impl Run {
    /// `command` is to be run in `cwd`.
    pub(super) fn of(
        query: &Query<'_>,
        cwd: &Path,
        command: &str,
        args: &[String],
    ) -> Option<Self> {
        let mut line = Line::parse(args).filter(|_| read::name(command.as_ref()) == "uv")?;
        let variable = |name: &str| {
            let value = query.env.get(name).or(query.host.get(name))?.to_str();
            value.filter(|value| !value.is_empty()).map(str::to_owned)
        };
        if line.no_env_file {
            line.env_files.clear();
        } else if line.env_files.is_empty() {
            line.env_files.extend(variable("UV_ENV_FILE"));
        }
        line.directory = line.directory.or_else(|| variable("UV_WORKING_DIR"));
        let cwd = line.directory.as_ref().map_or(cwd.into(), |dir| cwd.join(dir));
        let is_on_path =
            line.command.first().is_some_and(|name| search::find(query, &cwd, name).is_ok());
        let is_set = |value: String| !matches!(&*value, "0" | "false");
        let mut run = Self {
            is_unsynced: line.has("--no-sync") || variable("UV_NO_SYNC").is_some_and(is_set),
            line,
            cwd,
            project: None,
            environment: None,
            planted: None,
            is_on_path,
            metadata: None,
            fetched: query.uv_environment.map(Path::to_owned),
            tainted: Tainted(query.tainted.0.clone()),
        };
        let text = run.script().and_then(|file| read::text(&file.canonicalize().ok()?));
        run.metadata = text.as_deref().and_then(inline_metadata);

        let around = |path: &Path| {
            let walk = Walk::of(path).ok()?;
            let planted = query.tainted.planted_link(&walk).map(|link| link.path.clone());
            Some((Project::around(&walk.real)?, planted))
        };
        let found = match run.line.project.clone().or_else(|| variable("UV_PROJECT")) {
            _ if run.line.no_project => None,
            Some(dir) => around(&run.cwd.join(dir)),
            None => {
                run.script().and_then(|file| around(file.parent()?)).or_else(|| around(&run.cwd))
            }
        };
        (run.project, run.planted) =
            found.map_or((None, None), |(project, link)| (Some(project), link));
        let named = variable(PROJECT_ENVIRONMENT).filter(|_| !run.line.no_project);
        let name = named.as_deref().unwrap_or(".venv");
        let active = variable("VIRTUAL_ENV").map(|dir| run.cwd.join(dir));
        run.environment = match &run.project {
            Some(_) if run.line.active && active.is_some() => active,
            Some(Project { root, .. }) => Some(root.join(name)),
            // The name counts here too, or a server could remove the manifest to have it ignored.
            None => {
                let above = run.cwd.ancestors().map(|dir| dir.join(name));
                active.into_iter().chain(above).find(|dir| is_venv(dir))
            }
        };
        Some(run)
    }

    /// The environments that the command has, the first of which it starts in.
    fn venvs(&self) -> Vec<&Path> {
        match self.fetched.as_deref() {
            Some(fetched) => [fetched].into_iter().chain(self.base()).collect(),
            None => Vec::from_iter(self.existing()),
        }
    }

    /// One way in which the project's environment is not what the line asks for.
    fn difference(&self, venv: &Path) -> Option<String> {
        outdated::difference(self.project.as_ref()?, &self.line, venv).or_else(|| {
            let is_version = |wanted: &&String| wanted.starts_with(|c: char| c.is_ascii_digit());
            let wanted = self.line.python.as_ref().filter(is_version)?;
            (!self.has_python_asked_for()).then(|| format!("is not on Python {wanted}"))
        })
    }

    /// The Python file that the line names.
    fn script(&self) -> Option<PathBuf> {
        let path = self.cwd.join(self.line.command.first()?);
        let is_python = |end: &&str| path.extension().is_some_and(|e| e.eq_ignore_ascii_case(end));
        let is_script = self.line.script || ["py", "pyc", "pyw", "pyz"].iter().any(is_python);
        (is_script && !self.line.module && path.is_file()).then_some(path)
    }

    pub(super) fn environment(&self) -> Option<&Path> {
        self.environment.as_deref()
    }

    /// The environment, if it exists. Only the user can have named one that is not a venv.
    pub(super) fn existing(&self) -> Option<&Path> {
        let is_named = |dir: &Path| !dir.ends_with(".venv") && dir.join("bin/python").exists();
        let is_outside = |dir: &Path| self.project.iter().all(|p| !dir.starts_with(&p.root));
        self.environment.as_deref().filter(|dir| is_venv(dir) || (is_outside(dir) && is_named(dir)))
    }

    /// Whether it needs packages or a Python that only uv can provide.
    pub(super) fn needs_uv(&self) -> bool {
        let is_local = |target: &String| target != "-" && !target.contains("://");
        let needs_more = self.line.needs_uv
            || !self.line.command.first().is_some_and(is_local)
            || (self.project.is_none() && !self.has_python_asked_for())
            || self.metadata.is_some();
        needs_more && self.fetched.is_none()
    }

    /// Whether the environment is known to have the Python that `--python` names, if it names one.
    fn has_python_asked_for(&self) -> bool {
        let fits = |wanted: &String| {
            let version = python_version(self.existing()?)?;
            let wanted = wanted.strip_prefix("python").unwrap_or(wanted);
            Some(wanted.split('.').zip(version.split('.')).all(|(a, b)| a == b))
        };
        self.line.python.as_ref().is_none_or(|wanted| fits(wanted) == Some(true))
    }

    /// The command line that uv would execute, except that a project's file never shadows a
    /// command.
    fn command(&self) -> Vec<String> {
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let bins: Vec<PathBuf> = self.venvs().iter().map(|venv| venv.join("bin")).collect();
        let python = bins.first().map_or("python3".into(), |bin| text(bin.join("python")));
        let Some((target, args)) = self.line.command.split_first() else { return vec![python] };
        let path = self.cwd.join(target);
        let mut installed = bins.iter().map(|bin| bin.join(target));
        let own = installed.find(|own| !target.contains('/') && read::is_executable(own));
        let start = if self.line.module {
            vec![python, "-m".into(), target.clone()]
        } else if target == "python" {
            vec![python]
        } else if let Some(own) = own.filter(|_| !self.line.script) {
            // Its own first line names a Python that lacks what was added.
            let is_below =
                !own.starts_with(&bins[0]) && matches!(Header::of(&own), Header::Script { .. });
            Vec::from_iter(is_below.then_some(python).into_iter().chain([text(own)]))
        } else if self.script().is_some()
            || (!self.is_on_path && path.join("__main__.py").is_file())
        {
            vec![python, text(path)]
        } else {
            vec![target.clone()]
        };
        [start, args.to_vec()].concat()
    }
}

fn is_venv(dir: &Path) -> bool {
    dir.join("pyvenv.cfg").is_file()
}

fn python_version(venv: &Path) -> Option<String> {
    let settings = read::text(&venv.join("pyvenv.cfg"))?;
    let version =
        ["version_info", "version"].iter().find_map(|key| python::setting(&settings, key));
    version.map(str::to_owned)
}

/// The TOML in a script's inline metadata (PEP 723).
fn inline_metadata(text: &str) -> Option<String> {
    let mut lines = text.lines().map(str::trim_end).skip_while(|line| *line != "# /// script");
    lines.next()?;
    let block: Vec<&str> = lines.map_while(|line| line.strip_prefix('#')).collect();
    Some(block[..block.iter().rposition(|line| *line == " ///")?].join("\n"))
}
