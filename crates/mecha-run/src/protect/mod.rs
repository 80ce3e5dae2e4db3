//! `mecha-run protect`: rewrite clients' entries to start through `serve`, or put them back.

mod one;
mod summary;
mod trial;
mod undo;

use std::path::{Path, PathBuf};

use mecha::config::{Dialect, Loader};
use mecha::env::{HostEnv, inert, inert_line};
use mecha_adopt::{AdoptError, Config, Launcher, Proposal, Skip, Verdict, VerdictKind};
use mecha_config::ClientFile;
use mecha_state::program::Program;
use mecha_terminal::ask;
use tempfile::TempDir;

pub(crate) use self::one::before_allowing;
use self::summary::{Summary, servers};
use crate::args::ProtectFlags;
use crate::failure::{Code, Failure};
use crate::signals::interruptible;
use crate::{output, target};

const NO_TERMINAL: &str = "\
a project's grants need your yes, and there is no terminal to ask on; it was left as it was
 help: read the grants above, then run `mecha-run protect` on a terminal, or with --yes";

/// One run over the user's files.
struct Run {
    flags: ProtectFlags,
    program: Program,
    launcher: Launcher,
    state: PathBuf,
    summary: Summary,
    /// Flags that the trials get beside the proposed ones.
    trial_flags: Vec<String>,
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
    let mut run = Run::new(flags, state)?;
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
                    run.protect(&config, config.propose(&run.launcher)).await?;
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
        codes.extend(run.summary.is_failure().then_some(Code::FAILED));
        output::result(run.summary.render()).await?;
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

impl Run {
    fn new(flags: ProtectFlags, state: PathBuf) -> Result<Self, Failure> {
        let program = Program::find()
            .map_err(|error| Failure::other(format!("cannot tell where mecha-run is: {error}")))?;
        if !(flags.dry_run || flags.undo) {
            program.refresh_copy().map_err(Failure::other)?;
        }
        let host = HostEnv::current();
        let launcher = Launcher { program: program.for_entries(), pin: flags.pin, host };
        let summary = Summary::new(flags.dry_run);
        Ok(Self { flags, program, launcher, state, summary, trial_flags: Vec::new() })
    }

    async fn protect(
        &mut self,
        config: &Config,
        entries: Vec<(String, Result<Proposal, Skip>)>,
    ) -> Result<(), Failure> {
        let is_empty = entries.is_empty() && config.misplaced().is_empty();
        output::result(heading(config) + if is_empty { "  no servers\n" } else { "" }).await?;
        let mut agreed = Vec::new();
        for (label, proposal) in entries {
            let name = inert_line(&label);
            match proposal {
                Ok(proposal) => {
                    let grants = indented(&proposal.describe(self.flags.verbose));
                    output::result(format!("  {name}\n{grants}")).await?;
                    match self.consent(config, &name).await {
                        Ok(()) => agreed.push((name, proposal)),
                        Err(why) => self.skip(config, &name, Skip::Unprotected(why.into())).await?,
                    }
                }
                Err(reason) => {
                    self.skip(config, &name, reason).await?;
                    let inputs = config.host_inputs_of(&label).unwrap_or_default();
                    output::result(indented(&inert_line(&inputs))).await?;
                }
            }
        }
        let (passed, verdicts): (Vec<_>, Vec<_>) =
            self.try_all(config, agreed).await?.into_iter().unzip();
        if passed.is_empty() {
            return Ok(());
        }
        let report = match self.flags.dry_run {
            true => Ok(diff(config, &passed.iter().map(Proposal::diff).collect::<String>())),
            false => config.protect(&passed, &self.state).map(|it| rewrote(config, &passed, &it)),
        };
        if report.is_ok() && !self.flags.dry_run {
            config.repin(&passed, crate::named::definition)?;
        }
        for (proposal, verdict) in passed.iter().zip(&verdicts) {
            let unwritten = Skip::Unprotected("its file could not be written".to_owned());
            match report {
                Ok(_) => self.summary.tried(config, proposal, verdict),
                Err(_) => self.summary.skipped(config, proposal.name(), &unwritten),
            }
        }
        output::result(inert(&report?)).await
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
    async fn try_all(
        &mut self,
        config: &Config,
        agreed: Vec<(String, Proposal)>,
    ) -> Result<Vec<(Proposal, Verdict)>, Failure> {
        let approved = self.asks() || !self.flags.files.is_empty();
        let trials = agreed.iter().map(|(_, it)| it.trial(approved).with(&self.trial_flags));
        // A dry run has made no copy.
        let program =
            if self.flags.dry_run { &self.program.running } else { &self.launcher.program };
        let outcomes = trial::run_all(program, trials, self.flags.dry_run).await;
        let mut passed = Vec::new();
        for ((name, proposal), seen) in agreed.into_iter().zip(outcomes) {
            let verdict =
                proposal.verdict(&proposal.trial(approved).with(&self.trial_flags), &seen);
            let failure = match (verdict.kind, self.flags.dry_run) {
                _ if verdict.starts => "",
                (_, true) => "UNPROTECTED: it would not start confined\n",
                (VerdictKind::NeedsGrant, _) => {
                    "it needs a grant to start, and was left as it was\n"
                }
                _ => "UNPROTECTED: it failed confined, and was left as it was\n",
            };
            if !verdict.details.is_empty() {
                output::result(line(&name, &format!("{failure}{}", verdict.details))).await?;
            }
            match verdict.starts {
                true => passed.push((proposal, verdict)),
                false => self.summary.tried(config, &proposal, &verdict),
            }
        }
        Ok(passed)
    }

    async fn skip(&mut self, config: &Config, name: &str, reason: Skip) -> Result<(), Failure> {
        self.summary.skipped(config, name, &reason);
        output::result(line(name, &reason.to_string())).await
    }
}

fn rewrote(config: &Config, passed: &[Proposal], backup: &Path) -> String {
    let shared = match config.is_project() {
        true if passed.iter().all(Proposal::is_portable) => "  you can commit it\n",
        true => "  it now holds paths of this machine, so think before you commit it\n",
        false if config.is_plugin() => "  after an update of the plugin, protect it again\n",
        false => "",
    };
    format!("  rewrote {}; the backup is {}\n{shared}", servers(passed.len()), backup.display())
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

impl From<AdoptError> for Failure {
    fn from(error: AdoptError) -> Self {
        match error {
            AdoptError::Config(error) => error.into(),
            AdoptError::Trust(error) => error.into(),
            AdoptError::NoSuchServer { ref name, ref known, .. } => {
                Self::usage(error.to_string()).with_nearest(name, known.iter().map(String::as_str))
            }
            AdoptError::Ambiguous { .. } | AdoptError::Unmanaged(_) => {
                Self::usage(error.to_string())
            }
            error => Self::other(error.to_string()),
        }
    }
}
