//! What a `uv run` line needs that no environment of the user's has.
//!
//! A server may have written the script or the project, and a download has the user's network and
//! credentials. So those files only name packages, which come from the user's own indexes.

use std::path::{Path, PathBuf};

use mecha_state::walk::Walk;
use toml::{Table, Value};

use super::project::{self, MANIFEST, Project, lookup, package_name, strings};
use super::{Line, Run, outdated, python_version};
use crate::{Query, python, read};

/// The settings that say where packages come from.
const INDEX_KEYS: [&str; 5] = ["index", "index-url", "extra-index-url", "find-links", "no-index"];
/// The build backends whose editable install is no more than a path.
const PURE_BACKENDS: [&str; 6] =
    ["hatchling", "setuptools", "uv_build", "flit_core", "poetry", "pdm"];

/// A venv to make in the store. Nothing in it has been checked to be well formed.
#[derive(Default)]
pub struct Missing {
    /// The project, script or command that it is for.
    pub label: String,
    /// The line's flags with their values, `--with` among them.
    pub flags: Vec<(String, String)>,
    /// What the project or the script requires.
    pub requirements: Vec<String>,
    /// Their `constraint-dependencies`, `override-dependencies` and `requires-python`, and the
    /// locked or installed versions, each as `preferred`. A `hash` is `NAME==VERSION HASH`.
    pub settings: Vec<(&'static str, String)>,
    /// Directories to put on Python's path.
    pub paths: Vec<PathBuf>,
    /// The `site-packages` of an environment that it only adds to.
    pub base: Vec<PathBuf>,
    /// The name and version of each project that is in `paths`.
    pub projects: Vec<(String, String)>,
    /// Their commands, each with its `MODULE:FUNCTION`.
    pub scripts: Vec<(String, String)>,
    /// Arguments that make uv itself start the command in that venv, and how many of the line's
    /// last arguments follow them.
    pub uv_args: (Vec<String>, usize),
    /// A server could have written a file that this was read from.
    pub is_writable: bool,
    /// The line can start without it, in an environment that is outdated.
    pub is_optional: bool,
}

/// Why mecha cannot make an environment, in words that follow "because".
type Unsupported = String;

/// What the query's `uv run` line is missing, if that can be fetched.
pub fn missing_for_uv_run(query: &Query<'_>) -> Option<Missing> {
    Run::of(query, query.cwd, query.command, query.args)?.missing(query).ok()?
}

/// What tells one `uv run` line from another. It depends on no file, so no server can change it.
pub fn identity_of_uv_run(cwd: &Path, args: &[String]) -> Option<Vec<String>> {
    let Line { directory, project, python, flags, command, .. } = Line::parse(args)?;
    let parts = directory.iter().chain(&project).chain(command.first());
    let place: PathBuf = parts.fold(cwd.to_owned(), |at, it| at.join(it)).components().collect();
    let flags = flags.into_iter().flat_map(<[String; 2]>::from);
    Some([place.to_string_lossy().into_owned()].into_iter().chain(flags).chain(python).collect())
}

impl Run {
    pub(super) fn missing(&self, query: &Query<'_>) -> Result<Option<Missing>, Unsupported> {
        let (line, base) = (&self.line, self.base());
        let Some(target) = line.command.first().filter(|it| *it != "-" && !it.contains("://"))
        else {
            return Ok(None);
        };
        if !self.needs_uv() && (base.is_some() || self.project.is_none()) {
            return Ok(None);
        } else if line.has_unknown_flag {
            return Err("the line has a flag that mecha does not know".into());
        }
        let label = read::name(target.as_ref()).to_owned();
        let mut missing = Missing { label, flags: line.flags.clone(), ..Missing::default() };
        let mut python = line.python.clone();
        if let Some(metadata) = &self.metadata {
            let script = unplanted(query, &self.cwd.join(target))?;
            let table: Table = metadata.parse().map_err(|_| "its metadata is not valid TOML")?;
            missing.add_settings(lookup(&table, "tool.uv").and_then(Value::as_table))?;
            missing.add_requirements(strings(table.get("dependencies")))?;
            missing.add_python(table.get("requires-python"));
            missing.add_lock(&lock_of(&script));
        } else if let Some(venv) = base {
            let installed = outdated::installed(venv);
            missing
                .flags
                .retain(|(flag, value)| flag != "--with" || !installed.contains_key(value));
            for (name, version) in installed {
                missing.settings.push(("preferred", format!("{name}=={version}")));
            }
            missing.base = python::sites(venv);
            let version = python_version(venv).unwrap_or_default();
            python = as_version(&version.split('.').take(2).collect::<Vec<_>>().join("."));
        } else if let Some(project) = &self.project {
            let is_other = |name| Some(package_name(name)) != project.name();
            if line.values("--package").any(is_other) || line.has("--all-packages") {
                return Err("the line names other members of a uv workspace".into());
            }
            missing.label =
                missing.add_project(query, project, project.requirements(line, true))?;
            missing.add_python(lookup(&project.manifest, "project.requires-python"));
            missing.add_lock(&project.root.join("uv.lock"));
        }
        for project in self.editables() {
            let project = project.ok_or("--with-editable names no project")?;
            let plain = Line::default();
            missing.add_project(query, &project, project.requirements(&plain, false))?;
        }
        for file in line.values("--with-requirements") {
            let text = read::text(&unplanted(query, &self.cwd.join(file))?).unwrap_or_default();
            let lines = text.lines().filter_map(|line| line.split('#').next()).map(str::trim);
            missing.add_requirements(lines.filter(|line| !line.is_empty()))?;
        }
        let python =
            python.or_else(|| self.python_of_directory().filter(|_| self.metadata.is_none()));
        missing.flags.extend(python.map(|python| ("--python".into(), python)));
        missing.uv_args = (self.uv_args(target), line.command.len() - 1);
        missing.is_writable = self.has_writable_files();
        missing.is_optional =
            !self.needs_uv() && self.existing().is_some_and(|it| it.join("bin/python").exists());
        Ok(Some(missing))
    }

    /// Whether a server can write any place that requirements are read from, or could be.
    fn has_writable_files(&self) -> bool {
        let (line, script) = (&self.line, self.script());
        let named = line.values("--with-editable").chain(line.values("--with-requirements"));
        let mut places: Vec<_> = named.map(|path| self.cwd.join(path)).collect();
        places.extend(script.iter().flat_map(|it| [it.clone(), lock_of(it)]));
        if self.metadata.is_none() {
            places.push(self.cwd.join(line.project.as_deref().unwrap_or_default()));
            places.extend(self.project.iter().map(|project| project.root.clone()));
            places.extend(self.environment.clone());
        }
        let is_writable = |walk: Walk| {
            self.tainted.contains(&walk.real)
                || self.tainted.planted_link(&walk).is_some()
                || self.tainted.0.iter().any(|area| area.starts_with(&walk.real))
        };
        self.planted.is_some()
            || places.iter().any(|place| Walk::of_future(place).ok().is_none_or(is_writable))
    }

    /// The user's environment, if the line would use it and `uv sync` would not change it.
    pub(super) fn base(&self) -> Option<&Path> {
        let is_apart = self.metadata.is_some() || self.line.has("--isolated");
        let venv = self.existing().filter(|venv| !is_apart && venv.join("bin/python").exists())?;
        let Some(project) = self.project.as_ref().filter(|_| !self.is_unsynced) else {
            return (self.project.is_some() || self.has_python_asked_for()).then_some(venv);
        };
        let target = self.line.command.first()?;
        let is_own = |scripts: &Value| project.is_package() && scripts.get(target).is_some();
        let lacks_command = lookup(&project.manifest, "project.scripts").is_some_and(is_own)
            && !venv.join("bin").join(target).exists();
        (!lacks_command && self.difference(venv).is_none()).then_some(venv)
    }

    /// The projects of `--with-editable`.
    pub(super) fn editables(&self) -> impl Iterator<Item = Option<Project>> {
        self.line.values("--with-editable").map(|dir| {
            let walk = Walk::of(&self.cwd.join(dir)).ok()?;
            let is_planted = self.tainted.planted_link(&walk).is_some();
            Project::around(&walk.real).filter(|project| project.dir == walk.real && !is_planted)
        })
    }

    /// The version in the nearest `.python-version`.
    fn python_of_directory(&self) -> Option<String> {
        let (start, top) = match &self.project {
            Some(project) => (&project.dir, Some(&project.root)),
            None => (&self.cwd, None),
        };
        let mut dirs = start.ancestors().take_while(|dir| top.is_none_or(|it| dir.starts_with(it)));
        let text = dirs.find_map(|dir| read::text(&dir.join(".python-version")))?;
        let request =
            text.lines().map(str::trim).find(|it| !it.is_empty() && !it.starts_with('#'))?;
        as_version(request)
    }

    /// `VIRTUAL_ENV` names the venv, and a script's metadata counts only if uv is given the script.
    fn uv_args(&self, target: &str) -> Vec<String> {
        let line = &self.line;
        let mut args = Vec::from(["run", "--quiet", "--active", "--no-sync"].map(String::from));
        let places = [("--directory", &line.directory), ("--project", &line.project)];
        args.extend(
            places.iter().filter_map(|(flag, dir)| Some(format!("{flag}={}", dir.as_ref()?))),
        );
        args.extend(line.env_files.iter().map(|file| format!("--env-file={file}")));
        args.extend(line.no_project.then(|| "--no-project".into()));
        let python: &[&str] = match self.script() {
            _ if line.module => &["python", "-m"],
            Some(_) => &["python"],
            None => &[],
        };
        args.extend([&["--"], python, &[target]].concat().into_iter().map(String::from));
        args
    }
}

impl Missing {
    /// Returns the project's name.
    fn add_project(
        &mut self,
        query: &Query<'_>,
        project: &Project,
        requirements: Vec<&str>,
    ) -> Result<String, Unsupported> {
        let at = |path| lookup(&project.manifest, path);
        let name = project.name().ok_or("its pyproject.toml names no project")?;
        if strings(at("project.dynamic")).any(|field| field.ends_with("dependencies")) {
            return Err("only a build can tell the project's dependencies".into());
        }
        let dirs = std::collections::BTreeSet::from([&project.dir, &project.root]);
        for dir in dirs {
            unplanted(query, &dir.join(MANIFEST))?;
            let manifest = project::manifest(dir).unwrap_or_default();
            self.add_settings(lookup(&manifest, "tool.uv").and_then(Value::as_table))?;
            let own = read::text(&dir.join("uv.toml")).and_then(|text| text.parse().ok());
            self.add_settings(own.as_ref())?;
        }
        self.add_requirements(requirements)?;
        if !project.is_package() {
            return Ok(name);
        }
        let backend = at("build-system.build-backend").and_then(Value::as_str);
        if !backend.is_none_or(|it| PURE_BACKENDS.iter().any(|pure| it.starts_with(pure))) {
            return Err("the project itself must be built".into());
        }
        self.paths.extend(project.source_roots());
        let version = at("project.version").and_then(Value::as_str).unwrap_or("0");
        self.projects.push((name.clone(), version.into()));
        let scripts = at("project.scripts").and_then(Value::as_table).into_iter().flatten();
        self.scripts
            .extend(scripts.filter_map(|(name, to)| Some((name.clone(), to.as_str()?.into()))));
        Ok(name)
    }

    /// Without its own index or source, a name would stand for a stranger's package.
    fn add_settings(&mut self, settings: Option<&Table>) -> Result<(), Unsupported> {
        let Some(settings) = settings else { return Ok(()) };
        let has_sources = settings.get("sources").and_then(Value::as_table).is_some_and(|all| {
            !all.is_empty() && self.flags.iter().all(|(flag, _)| flag != "--no-sources")
        });
        if has_sources || INDEX_KEYS.iter().any(|key| settings.contains_key(*key)) {
            return Err("it has indexes or sources of its own".into());
        }
        for key in ["constraint-dependencies", "override-dependencies"] {
            for requirement in strings(settings.get(key)) {
                self.settings.push((key, from_index(requirement)?));
            }
        }
        Ok(())
    }

    fn add_requirements<'a>(
        &mut self,
        requirements: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), Unsupported> {
        for requirement in requirements {
            self.requirements.push(from_index(requirement)?);
        }
        Ok(())
    }

    fn add_python(&mut self, range: Option<&Value>) {
        let is_range =
            |it: &&str| it.chars().all(|c| c.is_ascii_digit() || "<>=!~.,* ".contains(c));
        let range = range.and_then(Value::as_str).filter(is_range);
        self.settings.extend(range.map(|range| ("requires-python", range.replace(' ', ""))));
    }

    fn add_lock(&mut self, path: &Path) {
        for (name, versions) in outdated::locked(path, true) {
            for (version, hashes) in versions {
                let release = format!("{name}=={version}");
                self.settings.extend(hashes.iter().map(|it| ("hash", format!("{release} {it}"))));
                self.settings.push(("preferred", release));
            }
        }
    }
}

fn lock_of(script: &Path) -> PathBuf {
    script.with_file_name(format!("{}.lock", read::name(script)))
}

/// A file's request for a Python, if it is a version. A path could name any program.
fn as_version(text: &str) -> Option<String> {
    let is_version = !text.is_empty() && text.chars().all(|c| c.is_ascii_digit() || c == '.');
    is_version.then(|| text.to_owned())
}

fn from_index(requirement: &str) -> Result<String, Unsupported> {
    let is_plain = requirement.trim_start().starts_with(|c: char| c.is_ascii_alphanumeric())
        && !requirement.contains(['@', '/', ':', '$', '\\']);
    let why = "it requires something other than packages from an index";
    is_plain.then(|| requirement.to_owned()).ok_or_else(|| why.into())
}

/// The real path of a file, unless a server's link could send any file's lines to an index.
fn unplanted(query: &Query<'_>, path: &Path) -> Result<PathBuf, Unsupported> {
    let walk = Walk::of(path).map_err(|_| format!("{path:?} does not exist"))?;
    match query.tainted.planted_link(&walk) {
        Some(link) => Err(format!("a server could have planted the link {:?}", link.path)),
        None => Ok(walk.real),
    }
}
