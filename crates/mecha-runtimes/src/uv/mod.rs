//! `uv run`: starting a command in the project's existing environment.
//!
//! uv replaces an environment whose Python it cannot see, and reads settings from files that a
//! server can write. So mecha runs the command that uv would run, without uv. Where uv must run, as
//! in a wrapper or for `--with`, that Python is mounted and uv is told not to sync.

mod line;
mod mounts;
mod outdated;
mod project;
mod rewrite;

use std::path::{Path, PathBuf};

use mecha_state::walk::Walk;

pub(super) use self::line::Line;
use self::project::Project;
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
        let mut run =
            Self { line, cwd, project: None, environment: None, planted: None, is_on_path };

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
        let text = self.script().and_then(|file| read::text(&file.canonicalize().ok()?));
        let is_local = |target: &String| target != "-" && !target.contains("://");
        self.line.needs_uv
            || !self.line.command.first().is_some_and(is_local)
            || (self.project.is_none() && !self.has_python_asked_for())
            || text.is_some_and(|text| text.lines().any(|line| line == "# /// script"))
    }

    /// Whether the environment is known to have the Python that `--python` names, if it names one.
    fn has_python_asked_for(&self) -> bool {
        let fits = |wanted: &String| {
            let settings = read::text(&self.existing()?.join("pyvenv.cfg"))?;
            let version = ["version_info", "version"]
                .iter()
                .find_map(|key| python::setting(&settings, key))?;
            let wanted = wanted.strip_prefix("python").unwrap_or(wanted);
            Some(wanted.split('.').zip(version.split('.')).all(|(a, b)| a == b))
        };
        self.line.python.as_ref().is_none_or(|wanted| fits(wanted) == Some(true))
    }

    /// The command line that uv would execute, except that a project's file never shadows a
    /// command.
    fn command(&self) -> Vec<String> {
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let installed = |name: &str| Some(self.existing()?.join("bin").join(name));
        let python = installed("python").map_or("python3".into(), text);
        let Some((target, args)) = self.line.command.split_first() else { return vec![python] };
        let path = self.cwd.join(target);
        let own = installed(target).filter(|own| !target.contains('/') && read::is_executable(own));
        let start = if self.line.module {
            vec![python, "-m".into(), target.clone()]
        } else if target == "python" {
            vec![python]
        } else if let Some(own) = own.filter(|_| !self.line.script) {
            vec![text(own)]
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
