//! `mecha-run protect`: rewrite clients' entries to start through `serve`, or put them back.

mod ask;
mod trial;
mod undo;

use std::path::{Path, PathBuf};

use mecha::config::{Dialect, Loader};
use mecha::env::{HostEnv, inert, inert_line};
use mecha_adopt::{AdoptError, Config, Launcher, Proposal, Skip};
use mecha_config::ClientFile;
use tempfile::TempDir;

use crate::args::ProtectFlags;
use crate::failure::{Code, Failure};
use crate::signals::interruptible;
use crate::{output, target};

const INTERLOCK: &str = "\
Restart the clients. `mecha-run protect --undo` puts everything back.
Each entry is a process of its own, so the interlock cannot see across them: one server can read
what another sends out. To watch for that, serve them all from one `mecha-run serve --config FILE`.
";

const NO_TERMINAL: &str = "\
a project's grants need your yes, and there is no terminal to ask on; it was left as it was
 help: read the grants above, then run `mecha-run protect` on a terminal, or with --yes";

/// One run over the user's files.
struct Run {
    flags: ProtectFlags,
    launcher: Launcher,
    state: PathBuf,
    protected: usize,
    unprotected: usize,
}

pub(crate) async fn run(flags: ProtectFlags) -> Result<Code, Failure> {
    interruptible(each_file(flags)).await
}

async fn each_file(flags: ProtectFlags) -> Result<Code, Failure> {
    let (loader, here) = (Loader::from_env(), target::working_directory()?);
    let state = target::state_dir(&loader)?;
    let files = files(&flags, &loader, &here, &state);
    let searches = flags.files.is_empty() && !flags.undo;
    let unread = if searches { ClientFile::unread(&loader) } else { Vec::new() };
    let mut codes = Vec::from_iter(unread.into_iter().map(|why| Failure::usage(why).report()));
    if files.is_empty() && codes.is_empty() {
        output::result("No client's config file was found; name one to use it.\n".to_owned())
            .await?;
        return Ok(Code::SUCCESS);
    }
    let launcher = Launcher { program: own_path()?, pin: flags.pin, host: HostEnv::current() };
    let mut run = Run { flags, launcher, state, protected: 0, unprotected: 0 };
    let empty_project = if run.flags.undo { None } else { empty_project(&here)? };
    let here = empty_project.as_ref().map_or(here, |directory| directory.path().to_owned());
    let loader = loader.working_directory(&here);
    for (path, dialect) in files {
        let loader = dialect.into_iter().fold(loader.clone(), Loader::dialect);
        let done = async {
            let config = Config::read(&loader, &path, &here)?;
            if config.dialect() == Dialect::Mecha {
                return Err(Failure::usage(format!(
                    "{} is mecha's own, and no client's file",
                    path.display()
                )));
            }
            if !run.flags.dry_run {
                config.remove_stale_files();
            }
            match run.flags.undo {
                true => undo::run(&config, &run.state, run.flags.dry_run).await,
                false => {
                    run.protect(&config).await?;
                    let misplaced = config.misplaced().iter().cloned().map(Failure::from);
                    codes.extend(misplaced.map(|failure| failure.report()));
                    Ok(())
                }
            }
        };
        let failure = done.await.err();
        codes.extend(failure.map(|failure| failure.report()));
    }
    if !run.flags.undo {
        output::result(run.summary()).await?;
        codes.extend((run.unprotected > 0).then_some(Code::FAILED));
    }
    Ok(codes.first().copied().unwrap_or(Code::SUCCESS))
}

/// Those that were named, else the clients' own and, to undo, every other one that was rewritten.
fn files(
    flags: &ProtectFlags,
    loader: &Loader,
    here: &Path,
    state: &Path,
) -> Vec<(PathBuf, Option<Dialect>)> {
    let mut files: Vec<_> = flags.files.iter().map(|file| (file.clone(), flags.dialect)).collect();
    if files.is_empty() {
        let found =
            ClientFile::find(loader, here).into_iter().map(|file| (file.path, file.dialect));
        let rewritten = if flags.undo { Config::rewritten(state) } else { Vec::new() };
        files.extend(
            rewritten.into_iter().chain(found).map(|(path, dialect)| (path, Some(dialect))),
        );
    }
    let mut seen = std::collections::BTreeSet::new();
    files.retain(|(path, _)| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    files
}

/// An empty directory to try entries in when `here` contains the home, so that `${workspaceFolder}`
/// does not expand to that.
fn empty_project(here: &Path) -> Result<Option<TempDir>, Failure> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let contains_home = here.parent().is_none() || home.is_some_and(|home| home.starts_with(here));
    let made = contains_home.then(|| TempDir::with_prefix("mecha-empty-project-")).transpose();
    made.map_err(|error| Failure::other(format!("cannot make a directory for the trials: {error}")))
}

/// Prefers a link on `PATH`, which survives an upgrade that moves the program.
fn own_path() -> Result<PathBuf, Failure> {
    let real = std::env::current_exe().and_then(|path| path.canonicalize());
    let real =
        real.map_err(|error| Failure::other(format!("cannot tell where mecha-run is: {error}")))?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut links = std::env::split_paths(&path).map(|directory| directory.join("mecha-run"));
    let is_this =
        |link: &PathBuf| link.is_absolute() && link.canonicalize().is_ok_and(|it| it == real);
    Ok(links.find(is_this).unwrap_or(real))
}

impl Run {
    async fn protect(&mut self, config: &Config) -> Result<(), Failure> {
        let entries = config.propose(&self.launcher);
        let is_empty = entries.is_empty() && config.misplaced().is_empty();
        output::result(heading(config) + if is_empty { "  no servers\n" } else { "" }).await?;
        let mut agreed = Vec::new();
        for (name, proposal) in entries {
            let (inputs, name) = (config.host_inputs_of(&name), inert_line(&name));
            match proposal {
                Ok(proposal) => {
                    output::result(format!("  {name}\n{}", indented(&proposal.to_string())))
                        .await?;
                    match self.consent(config, &name).await {
                        Ok(()) => agreed.push((name, proposal)),
                        Err(why) => self.skip(&name, Skip::Unprotected(why.to_owned())).await?,
                    }
                }
                Err(reason) => {
                    self.skip(&name, reason).await?;
                    output::result(indented(&inert_line(&inputs.unwrap_or_default()))).await?;
                }
            }
        }
        let passed = self.try_all(agreed).await?;
        if passed.is_empty() {
            return Ok(());
        }
        let report = if self.flags.dry_run {
            diff(config, &passed.iter().map(Proposal::diff).collect::<String>())
        } else {
            let backup = config
                .protect(&passed, &self.state)
                .inspect_err(|_| self.unprotected += passed.len())?;
            let shared = match config.is_project() {
                true => "  it now holds paths of this machine, so think before you commit it\n",
                false if config.is_plugin() => {
                    "  after an update of the plugin, protect it again\n"
                }
                false => "",
            };
            format!(
                "  rewrote {}; the backup is {}\n{shared}",
                count(passed.len()),
                backup.display()
            )
        };
        self.protected += passed.len();
        output::result(inert(&report)).await
    }

    fn asks(&self) -> bool {
        !self.flags.yes && !self.flags.dry_run && ask::is_possible()
    }

    /// Whether the grants that were just shown may be applied, or why not.
    async fn consent(&self, config: &Config, name: &str) -> Result<(), &'static str> {
        if self.asks() {
            // Pressing Enter by accident must not grant what a project asks for.
            let question = format!("  Protect {name} with these grants?");
            let agrees = ask::confirm(&question, !config.is_project()).await;
            return agrees.then_some(()).ok_or("you declined");
        }
        (self.flags.yes || self.flags.dry_run || !config.is_project())
            .then_some(())
            .ok_or(NO_TERMINAL)
    }

    /// The proposals whose servers start confined, or in a dry run, have a plan.
    async fn try_all(&mut self, agreed: Vec<(String, Proposal)>) -> Result<Vec<Proposal>, Failure> {
        let approved = self.asks() || !self.flags.files.is_empty();
        let trials = agreed.iter().map(|(_, proposal)| proposal.trial(approved).clone());
        let outcomes = trial::run_all(&self.launcher.program, trials, self.flags.dry_run).await;
        let mut passed = Vec::new();
        for ((name, proposal), outcome) in agreed.into_iter().zip(outcomes) {
            match outcome {
                Ok(_) if self.flags.dry_run => passed.push(proposal),
                Ok(report) => {
                    output::result(line(&name, &report)).await?;
                    passed.push(proposal);
                }
                Err(why) => {
                    let why = match self.flags.dry_run {
                        true => format!("it would not start confined\n{why}"),
                        false => format!("it failed confined, and was left as it was\n{why}"),
                    };
                    self.skip(&name, Skip::Unprotected(why)).await?;
                }
            }
        }
        Ok(passed)
    }

    async fn skip(&mut self, name: &str, reason: Skip) -> Result<(), Failure> {
        self.unprotected +=
            usize::from(matches!(reason, Skip::Unprotected(_) | Skip::LauncherGone(_)));
        output::result(line(name, &reason.to_string())).await
    }

    fn summary(&self) -> String {
        let (protected, unprotected) = (count(self.protected), self.unprotected);
        match self.flags.dry_run {
            true => format!(
                "\nWould protect {protected}, if each starts confined; {unprotected} would stay unprotected.\n"
            ),
            false => {
                let next = if self.protected > 0 { INTERLOCK } else { "" };
                format!("\nProtected {protected}; {unprotected} left unprotected.\n{next}")
            }
        }
    }
}

fn heading(config: &Config) -> String {
    let whose = match config.is_project() {
        true => ", a project's file",
        false if config.is_plugin() => ", a plugin's file",
        false => "",
    };
    inert_line(&format!("{} ({}{whose})", config.path().display(), config.dialect())) + "\n"
}

fn diff(config: &Config, hunks: &str) -> String {
    let path = inert_line(&config.path().to_string_lossy());
    inert(&format!("--- {path}\n+++ {path}\n{hunks}"))
}

fn line(name: &str, text: &str) -> String {
    format!("  {name}: {}", indented(text).trim_start())
}

fn indented(text: &str) -> String {
    inert(text).lines().map(|line| format!("    {line}\n")).collect()
}

fn count(servers: usize) -> String {
    format!("{servers} server{}", if servers == 1 { "" } else { "s" })
}

impl From<AdoptError> for Failure {
    fn from(error: AdoptError) -> Self {
        match error {
            AdoptError::Config(error) => error.into(),
            error => Self::other(error.to_string()),
        }
    }
}
