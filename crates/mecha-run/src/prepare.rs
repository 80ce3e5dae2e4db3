//! `mecha-run prepare`: fetch packages and images now. It starts no server.

use std::path::Path;

use mecha::config::{Definition, Entry};
use mecha::env::inert_line;
use mecha::sandbox::{Events, Fetch, Plan, Sandbox};
use mecha_terminal::progress;

use crate::args::TargetFlags;
use crate::failure::{Code, Failure};
use crate::output;
use crate::signals::interruptible;

pub(crate) async fn run(only: Option<String>, flags: TargetFlags) -> Result<Code, Failure> {
    let target = crate::named::target(&flags, only.as_deref())?;
    let events = target.events()?;
    interruptible(async {
        let mut first_failure = None;
        for server in target.servers() {
            if let Err(failure) = prepare(server, &target.here, &events).await {
                first_failure.get_or_insert(failure.report());
            }
        }
        Ok(first_failure.unwrap_or(Code::SUCCESS))
    })
    .await
}

async fn prepare(entry: &Entry, here: &Path, events: &Events) -> Result<(), Failure> {
    let definition = entry.definition.clone()?;
    if definition.server.remote.is_some() {
        let label = inert_line(definition.server.label());
        return output::result(format!("{label}: remote, so nothing to fetch\n")).await;
    }
    let sandbox = Sandbox::new(definition.sandbox.clone()).with_events(events.clone());
    let _step = progress::step(&format!("preparing {}", definition.server.label()));
    let launch = sandbox.fetch(&definition.server, here, Fetch::Accept).await?;
    check_pin(&definition, launch.plan())?;
    output::result(inert_line(&summary(launch.plan())) + "\n").await
}

fn check_pin(definition: &Definition, plan: &Plan) -> Result<(), Failure> {
    let drift = definition.pin.as_ref().map(|pin| mecha::pin::code_drift(pin, definition, plan));
    let Some(drift) = drift.filter(|drift| !drift.is_empty()) else { return Ok(()) };
    let (server, parts) = (&plan.server, drift.changed.join(" "));
    Err(Failure::new(Code::DIFFERS, format!("server {server:?} differs from its pin: {parts}"))
        .with_help("`mecha-run pin --check` shows how, and `mecha-run pin` accepts it"))
}

fn summary(plan: &Plan) -> String {
    let package = plan.details.package.as_ref().map(|package| match &package.version {
        Some(version) => format!("{} {version}", package.name),
        None => format!("the project's own {}", package.name),
    });
    let image = plan.image.as_ref().map(|image| format!("the image {image}"));
    let ready =
        package.into_iter().chain(image).reduce(|package, image| format!("{package}, on {image}"));
    format!("{}: {}", plan.server, ready.as_deref().unwrap_or("nothing to fetch"))
}
