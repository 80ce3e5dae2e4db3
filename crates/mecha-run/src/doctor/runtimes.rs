//! The programs behind `npx` and `uvx` lines.

use mecha::sandbox::Plan;
use mecha_sandbox::Ecosystem;

use super::finding::{Finding, Status};
use super::launch;

const TOPIC: &str = "runtime";

/// The configured servers whose packages run on this machine's own runtimes.
#[derive(Default)]
pub(super) struct Needs(Vec<(Ecosystem, String)>);

impl Needs {
    pub(super) fn add(&mut self, server: &str, plan: &Plan) {
        let package =
            plan.details.package.as_ref().filter(|_| plan.confined() && plan.image.is_none());
        self.0.extend(package.map(|package| (package.ecosystem, format!("{server:?}"))));
    }

    /// Adds who needs the runtime that `missing` is about, which makes it a problem.
    fn escalate(&self, ecosystem: Ecosystem, mut missing: Finding) -> Finding {
        let servers = self.0.iter().filter(|(needed, _)| *needed == ecosystem);
        let servers: Vec<_> = servers.map(|(_, server)| server.as_str()).collect();
        if !servers.is_empty() {
            missing.status = Status::Problem;
            missing.detail += &format!("; it is needed by {}", servers.join(", "));
        }
        missing
    }
}

pub(super) async fn examine(needs: &Needs) -> Vec<Finding> {
    let (node, npm) = (find("node").await, find("npm").await);
    let (python, mut uv) = (find("python3").await, find("uv").await);
    let mut findings = Vec::from([node, npm].map(|found| match found.status {
        Status::Ok => found,
        _ => needs.escalate(Ecosystem::Npm, found),
    }));
    // Either of these two can fetch the other.
    match (python.status, uv.status) {
        (_, Status::Ok) => {}
        (Status::Ok, _) => uv.detail += "; a `uvx` line then fetches it with pip",
        _ => uv = needs.escalate(Ecosystem::Python, uv),
    }
    findings.extend([python, uv]);
    findings
}

async fn find(command: &str) -> Finding {
    match launch::plan(command, &[]).await {
        Ok(plan) => {
            Finding::new(TOPIC, Status::Ok, format!("{command} is {}", plan.program.display()))
        }
        Err(error) => Finding::of_error(TOPIC, Status::Note, &error),
    }
}
