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

/// Says so if the Node.js on `PATH` is one that cannot be told to use the proxy.
pub(super) async fn old_node() -> Option<Finding> {
    let version = launch::version("node", launch::policy()).await.ok()?;
    ignores_proxy(&version)?.then(|| {
        let detail = format!(
            "Node.js {version} ignores the proxy variables, so with --allow-host its `fetch` \
             reaches nothing"
        );
        Finding::new(TOPIC, Status::Note, detail).or_fix("install Node.js 22.21, 24 or later")
    })
}

fn ignores_proxy(version: &str) -> Option<bool> {
    let mut parts = version.strip_prefix('v')?.split('.').map(str::parse::<u32>);
    Some(!matches!((parts.next()?.ok()?, parts.next()?.ok()?), (24.., _) | (22, 21..)))
}

#[cfg(test)]
#[test]
fn only_newer_nodes_use_the_proxy() {
    let ignoring =
        ["v20.20.2", "v22.20.0", "v22.21.0", "v23.11.1", "v24.0.0", "what"].map(ignores_proxy);
    assert_eq!(ignoring, [Some(true), Some(true), Some(false), Some(true), Some(false), None]);
}
