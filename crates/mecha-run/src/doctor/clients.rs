//! The config files of the user's MCP clients: mistakes, missing commands, unprotected servers.

use std::path::Path;

use mecha::config::Loader;
use mecha::sandbox::SandboxErrorKind;
use mecha_config::{ClientFile, Outline, RawCommand, RawEntry, RawServer};

use super::finding::{Finding, Status};
use super::runtimes::Needs;
use super::{config, launch};

const TOPIC: &str = "clients";

pub(super) async fn examine(loader: &Loader, here: &Path, needs: &mut Needs) -> Vec<Finding> {
    let (files, mut findings) = (ClientFile::find(loader, here), Vec::new());
    for file in &files {
        match loader.read(&file.path).and_then(|snapshot| Outline::of(loader, &snapshot)) {
            Ok(outline) => {
                for entry in outline.entries.iter().filter(|entry| entry.enabled) {
                    findings.extend(examine_entry(&file.path, entry, needs).await);
                }
            }
            Err(error) => findings.push(config::problem(&error)),
        }
    }
    for (file, servers) in mecha_adopt::unprotected(loader, here) {
        let servers = Vec::from_iter(servers.iter().map(|server| format!("{server:?}")));
        let detail = format!("{}: unprotected: {}", file.display(), servers.join(", "));
        let fix = "run `mecha-run protect`; with --dry-run it only shows what would change";
        findings.push(Finding::new(TOPIC, Status::Problem, detail).or_fix(fix));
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

async fn examine_entry(file: &Path, entry: &RawEntry, needs: &mut Needs) -> Option<Finding> {
    let line = match &entry.server {
        Ok(RawServer::Local(command)) => line_on_this_host(entry, command)?,
        Ok(_) => return None,
        Err(error) => return Some(config::problem(error)),
    };
    let (command, args) = line.split_first()?;
    match launch::plan(command, args).await {
        Ok(plan) => needs.add(&entry.name, &plan),
        Err(error) if error.kind() == SandboxErrorKind::NotFound => {
            let mut missing = Finding::of_error("runtime", Status::Problem, &error);
            missing.detail =
                format!("{}: server {:?}: {}", file.display(), entry.name, missing.detail);
            return Some(missing);
        }
        // The rest depends on grants, which only `protect` can tell.
        Err(_) => {}
    }
    None
}

/// The server's own command line, unless the entry has it looked for somewhere else.
fn line_on_this_host(entry: &RawEntry, raw: &RawCommand) -> Option<Vec<String>> {
    let mut line = vec![entry.expand(&raw.command).ok()?];
    line.extend(raw.args.iter().map(|word| entry.expand(word).unwrap_or_default()));
    if Path::new(&line[0]).ends_with("mecha-run") {
        let end = line.iter().position(|word| word == "--")?;
        let names_docker = |flag: String| flag.starts_with("--image") || flag.ends_with("docker");
        if line.drain(..=end).any(names_docker) {
            return None;
        }
    }
    let command = line.first().filter(|command| !command.is_empty())?;
    let is_searched = !command.contains('/') && raw.env.iter().all(|(name, _)| name != "PATH");
    (is_searched || command.starts_with('/')).then_some(line)
}
