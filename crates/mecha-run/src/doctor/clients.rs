//! The config files of the user's MCP clients: mistakes, and servers that are unprotected or
//! cannot start.

use std::path::{Path, PathBuf};

use mecha::config::Loader;
use mecha::env::HostEnv;
use mecha::sandbox::SandboxErrorKind;
use mecha_adopt::{Config, Skip};
use mecha_config::{ClientFile, RawCommand, RawEntry, RawServer};

use super::finding::{Finding, Status};
use super::runtimes::Needs;
use super::{config, launch, protected};

const TOPIC: &str = "clients";

pub(super) async fn examine(loader: &Loader, here: &Path, needs: &mut Needs) -> Vec<Finding> {
    let files = ClientFile::find(loader, here);
    let unread = |why: &String| Finding::of_message(TOPIC, Status::Problem, why);
    let mut findings = Vec::from_iter(ClientFile::unread(loader).iter().map(unread));
    for file in &files {
        match Config::read(&loader.clone().dialect(file.dialect), &file.path, here) {
            Ok(config) => findings.extend(examine_file(&file.path, &config, here, needs).await),
            Err(error) => findings.push(config::problem(&error)),
        }
    }
    // What could not be read may be unprotected too.
    if findings.is_empty() {
        let detail = match files.len() {
            0 => "no client's config was found",
            _ => "every local server starts through mecha-run",
        };
        findings.push(Finding::new(TOPIC, Status::Ok, detail));
    }
    findings
}

async fn examine_file(path: &Path, file: &Config, here: &Path, needs: &mut Needs) -> Vec<Finding> {
    let mut findings = Vec::from_iter(file.misplaced().iter().map(config::problem));
    let mut unprotected = Vec::new();
    for (name, entry, skip) in file.statuses().filter(|(.., skip)| *skip != Some(Skip::Disabled)) {
        let command = match &entry.server {
            Ok(RawServer::Local(command)) => command,
            Ok(_) => {
                if let Some(Skip::Unprotected(why)) = skip {
                    let message =
                        format!("{}: server {name:?}: unprotected: {why}", path.display());
                    findings.push(Finding::of_message(TOPIC, Status::Problem, &message));
                }
                continue;
            }
            Err(error) => {
                findings.push(config::problem(error));
                continue;
            }
        };
        if let Some(Skip::Protected(_)) = skip {
            findings.extend(second_store(path, file, &name, command));
        }
        let finding = match skip {
            None | Some(Skip::Unprotected(_)) => {
                unprotected.push(format!("{name:?}"));
                missing_command(entry, command, needs).await
            }
            Some(Skip::Protected(_)) => match start(file, entry, command, here) {
                Some(start) => cannot_start(entry, command, &start, needs).await,
                None => None,
            },
            Some(gone @ Skip::LauncherGone(_)) => {
                Some(Finding::of_message(TOPIC, Status::Problem, &gone.to_string()))
            }
            Some(_) => missing_command(entry, command, needs).await,
        };
        if let Some(mut finding) = finding {
            finding.detail = format!("{}: server {name:?}: {}", path.display(), finding.detail);
            findings.push(finding);
        }
    }
    if !unprotected.is_empty() {
        let detail = format!("{}: unprotected: {}", path.display(), unprotected.join(", "));
        let fix = "run `mecha-run protect`; with --dry-run it only shows what would change";
        findings.push(Finding::new(TOPIC, Status::Problem, detail).or_fix(fix));
    }
    findings
}

/// An entry that starts `mecha-run` without the variables that move the user's store.
fn second_store(path: &Path, file: &Config, name: &str, command: &RawCommand) -> Option<Finding> {
    let why = mecha_adopt::second_store(file.dialect(), command, &HostEnv::current())?;
    let message = format!("{}: server {name:?}: {why}", path.display());
    Some(Finding::of_message("store", Status::Problem, &message))
}

/// Where the client would start it, unless only the client knows, or that project is gone.
fn start(file: &Config, entry: &RawEntry, command: &RawCommand, here: &Path) -> Option<PathBuf> {
    let base = file.fixed_start(entry).unwrap_or_else(|| here.to_owned());
    let cwd = command.cwd.as_ref().map_or(Ok(String::new()), |cwd| entry.expand(cwd)).ok()?;
    base.join(cwd).canonicalize().ok()
}

async fn cannot_start(
    entry: &RawEntry,
    command: &RawCommand,
    start: &Path,
    needs: &mut Needs,
) -> Option<Finding> {
    match protected::plans(entry, command, start).await {
        Ok(plans) => {
            for plan in &plans {
                needs.add(&entry.name, plan);
            }
            None
        }
        Err(mut finding) => {
            finding.detail.insert_str(0, "it cannot start: ");
            Some(finding.or_fix("correct the entry"))
        }
    }
}

/// All else about an unprotected entry depends on grants, which only `protect` can tell.
async fn missing_command(entry: &RawEntry, raw: &RawCommand, needs: &mut Needs) -> Option<Finding> {
    let command = entry.expand(&raw.command).ok().filter(|command| !command.is_empty())?;
    let is_searched = !command.contains('/') && raw.env.iter().all(|(name, _)| name != "PATH");
    if !is_searched && !command.starts_with('/') {
        return None;
    }
    let args = Vec::from_iter(raw.args.iter().map(|word| entry.expand(word).unwrap_or_default()));
    match launch::plan(&command, &args).await {
        Ok(plan) => {
            needs.add(&entry.name, &plan);
            None
        }
        Err(error) => (error.kind() == SandboxErrorKind::NotFound)
            .then(|| Finding::of_error("runtime", Status::Problem, &error)),
    }
}
