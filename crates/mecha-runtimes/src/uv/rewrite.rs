//! What is executed in place of a `uv run` line, with which variables, and what the user is told.

use std::path::Path;

use mecha_rules::rules::system::HOME;
use mecha_state::walk::Walk;
use mecha_state::{SandboxError, SandboxErrorKind};

use super::{PROJECT_ENVIRONMENT, Run};
use crate::{Query, Start};

const REASON: &str = "`uv run` starts in the project's environment";

impl Run {
    /// Turns `start` into the command that the line stands for.
    pub(crate) fn replace(&self, query: &Query<'_>, start: &mut Start) -> Result<(), SandboxError> {
        if self.line.directory.is_some() {
            let unusable =
                |error| SandboxError::policy(format!("--directory {:?}: {error}", self.cwd));
            start.cwd = Some(Walk::of(&self.cwd).map_err(unusable)?.real);
        }
        match self.venvs().first() {
            Some(venv) => {
                self.activate(start);
                start.notes.extend(self.note_on(query, venv));
            }
            None if self.project.is_some() => {
                return Err(self.without_environment(query, "does not exist yet"));
            }
            None => {}
        }
        start.args = self.command();
        start.command = start.args.remove(0);
        Ok(())
    }

    pub(super) fn activate(&self, start: &mut Start) {
        let venvs = self.venvs();
        start.variables.extend(venvs.first().map(|venv| ("VIRTUAL_ENV", venv.into(), REASON)));
        start
            .search_first
            .extend(venvs.iter().rev().map(|venv| ("PATH", venv.join("bin"), REASON)));
    }

    fn note_on(&self, query: &Query<'_>, venv: &Path) -> Option<String> {
        let project = self.project.as_ref().filter(|_| self.fetched.is_none())?;
        let (difference, why) = (self.difference(venv)?, self.why_not_fetched(query));
        Some(format!(
            "the environment {venv:?} {difference}{why}. It is used as it is; to update it, run `uv sync` in {:?}",
            project.dir
        ))
    }

    pub(super) fn why_not_fetched(&self, query: &Query<'_>) -> String {
        let why = self.fetched.is_none().then(|| self.missing(query).err()).flatten();
        why.map(|why| format!(", and mecha cannot fetch what is missing, because {why}"))
            .unwrap_or_default()
    }

    /// Fails unless this machine has the environment's Python and the command.
    pub(crate) fn check(&self, query: &Query<'_>, command: &str) -> Result<(), SandboxError> {
        let name = command.split_whitespace().next().unwrap_or_default();
        let is_unknown = !command.contains('/') && !self.is_on_path;
        match self.existing() {
            _ if self.fetched.is_some() && is_unknown => {
                let cause =
                    format!("neither what `uv run` requires nor PATH has a command {name:?}");
                Err(SandboxError::new(SandboxErrorKind::NotFound, cause)
                    .with_help("add the package that has it, with --with or to the project"))
            }
            _ if self.fetched.is_some() => Ok(()),
            Some(venv) if !venv.join("bin/python").exists() => {
                Err(self.without_environment(query, "has lost its Python"))
            }
            Some(_) if is_unknown => {
                Err(self
                    .without_environment(query, &format!("has no command {name:?}, nor has PATH")))
            }
            _ => Ok(()),
        }
    }

    fn without_environment(&self, query: &Query<'_>, problem: &str) -> SandboxError {
        let environment = self.environment.clone().unwrap_or_default();
        let dir = self.project.as_ref().map_or(&self.cwd, |project| &project.dir);
        let cause = format!(
            "the environment {environment:?}, in which `uv run` is to start, {problem}{}",
            self.why_not_fetched(query)
        );
        SandboxError::new(SandboxErrorKind::NotFound, cause).with_help(format!(
            "run `uv sync` in {dir:?}; a server cannot make or change an environment"
        ))
    }

    /// The environment's Python is not mounted in a container.
    pub(crate) fn note_on_image(&self) -> Option<String> {
        let venv = self.existing()?;
        let python = std::fs::read_link(venv.join("bin/python")).ok()?;
        Some(format!("`uv run` starts in {venv:?}, so the image must have its Python, {python:?}"))
    }

    /// Has uv, outside any project, load the line's `--env-file` and execute `start`.
    pub(crate) fn load_env_files(&self, query: &Query<'_>, start: &mut Start) {
        let python =
            self.venvs().first().map(|venv| format!("--python={}/bin/python", venv.display()));
        let files = self.line.env_files.iter().map(|file| format!("--env-file={file}"));
        let flags = ["run", "--no-project", "--no-config", "--offline"].map(String::from);
        let command = ["--".into(), std::mem::replace(&mut start.command, query.command.into())];
        let args = std::mem::take(&mut start.args);
        start.args =
            flags.into_iter().chain(python).chain(files).chain(command).chain(args).collect();
        for file in
            self.line.env_files.iter().filter_map(|file| Walk::of(&self.cwd.join(file)).ok())
        {
            if !query.granted.contains(&file.real.as_path()) {
                start.notes.push(format!(
                    "--env-file {0:?} is read inside the sandbox, where secrets are hidden; to open it, pass --ro {0:?}",
                    file.real
                ));
            }
        }
    }

    pub(crate) fn has_env_files(&self) -> bool {
        !self.line.env_files.is_empty()
    }

    /// The variables that keep uv itself from changing the project's environment. Where there is
    /// none that it can use, it makes one in the server's home.
    pub(crate) fn protect_environment(&self, can_use_existing: bool, start: &mut Start) {
        const REASON: &str = "uv must not change the project's environment";
        if self.fetched.is_some() {
            return self.activate(start);
        }
        let Some(project) = &self.project else { return };
        match self.existing().filter(|_| can_use_existing) {
            Some(venv) => {
                start.variables.push(("UV_NO_SYNC", "1".into(), REASON));
                if venv != project.dir.join(".venv") {
                    start.variables.push((PROJECT_ENVIRONMENT, venv.into(), REASON));
                }
            }
            None => {
                let private = Path::new(HOME).join(".cache/uv-project-environment");
                start.variables.push((PROJECT_ENVIRONMENT, private.into(), REASON));
            }
        }
    }
}
