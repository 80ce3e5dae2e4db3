//! `mecha-run doctor`: what confinement stops on this machine, and what needs fixing.
//!
//! The causes and fixes are those that a launch would give. No configured server is started.

mod apparmor;
mod backends;
mod clients;
mod config;
mod finding;
mod host;
mod launch;
mod protected;
mod runtimes;

use mecha::config::Loader;
use mecha::sandbox::{Backend, SandboxConfig};
use mecha_harness::suite;
use mecha_terminal::progress;
use serde_json::json;

use self::backends::Column;
use self::finding::{Finding, Status};
use crate::failure::{Code, Failure};
use crate::{output, target};

pub(crate) async fn run(json: bool) -> Result<Code, Failure> {
    let trying = progress::step("trying each backend");
    let control = suite::run(SandboxConfig::default()).await;
    let control = control.map_err(|error| Failure::other(error.to_string()))?;
    let columns =
        [backends::column(Backend::Native).await, backends::column(Backend::Docker).await];
    let runs = || columns.iter().filter_map(|(_, run)| run.as_ref().ok());
    let mut findings = findings(&columns).await?;
    drop(trying);
    let has_problem = findings.iter().any(|finding| finding.status == Status::Problem);
    let code = match runs().map(|run| run.failures(&control).len()).max() {
        Some(0) if !has_problem => Code::SUCCESS,
        Some(_) => Code::FAILED,
        None => Code::NOT_STARTED,
    };
    let notes = findings.iter().filter(|finding| finding.status == Status::Note);
    let notes = Vec::from_iter(notes.map(|finding| finding.detail.clone()));
    findings.sort_by_key(|finding| finding.status);

    if json {
        let backends = Vec::from_iter(columns.iter().map(|one| backends::to_json(one, &control)));
        let ok = code == Code::SUCCESS;
        output::json(
            &json!({"ok": ok, "backends": backends, "notes": notes, "findings": findings}),
        )
        .await?;
    } else {
        let mut text = backends::matrix(&control, runs());
        text.extend(columns.iter().map(|column| backends::summary(column, &control)));
        text.push('\n');
        text.extend(findings.iter().map(Finding::to_string));
        output::result(text).await?;
    }
    Ok(code)
}

async fn findings([native, docker]: &[Column; 2]) -> Result<Vec<Finding>, Failure> {
    let (loader, here) = (Loader::from_env(), target::working_directory()?);
    let mut needs = runtimes::Needs::default();
    let mut findings = host::examine(&native.1, &docker.1).await;
    findings.extend(config::examine(&loader, &here, &mut needs).await);
    findings.extend(clients::examine(&loader, &here, &mut needs).await);
    findings.extend(runtimes::examine(&needs).await);
    Ok(findings)
}
