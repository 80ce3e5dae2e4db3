//! The user's `mecha.toml` and the project's: whether each loads, and each server has a plan.

use std::path::Path;

use mecha::config::{ConfigErrorKind, Loader, Snapshot};
use mecha::{discover, trust};

use super::finding::{Finding, Status};
use super::runtimes::Needs;
use crate::explain;

pub(super) async fn examine(loader: &Loader, here: &Path, needs: &mut Needs) -> Vec<Finding> {
    let (mut findings, mut files) = (Vec::new(), Vec::new());
    match loader.user_file().map(|path| loader.read(path)) {
        Some(Ok(users)) => files.push(users),
        Some(Err(error)) if error.kind() != ConfigErrorKind::NotFound => {
            findings.push(problem(&error));
        }
        _ => {}
    }
    match discover::project_file(loader, here).map(|path| trust::read(loader, &path)) {
        Some(Ok(project)) => files.push(project),
        Some(Err(why)) => {
            let why = why.to_string().replacen("; read it", "\n help: read it", 1);
            findings.push(Finding::of_message("config", Status::Note, &why));
        }
        None => {}
    }
    for snapshot in &files {
        findings.extend(servers(loader, snapshot, here, needs).await);
    }
    findings
}

/// A mistake in a config file.
pub(super) fn problem(error: &impl ToString) -> Finding {
    Finding::of_message("config", Status::Problem, &error.to_string()).or_fix("correct it there")
}

async fn servers(
    loader: &Loader,
    snapshot: &Snapshot,
    here: &Path,
    needs: &mut Needs,
) -> Vec<Finding> {
    let file = match loader.parse(snapshot) {
        Ok(file) => file,
        Err(error) => return vec![problem(&error)],
    };
    let (path, mut findings) = (snapshot.origin().display(), Vec::new());
    for entry in file.entries.into_iter().filter(|entry| entry.enabled) {
        match entry.definition {
            Err(error) => findings.push(problem(&error)),
            Ok(definition) => match explain::plan(definition, here).await {
                Ok(Some(plan)) => needs.add(&entry.name, &plan),
                Ok(None) => {}
                Err(failure) => findings.push(problem(&format!("{path}: {}", failure.message))),
            },
        }
    }
    if findings.is_empty() {
        findings.push(Finding::new("config", Status::Ok, format!("{path} has no mistake")));
    }
    findings
}
