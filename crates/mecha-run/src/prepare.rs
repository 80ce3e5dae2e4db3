//! `mecha-run prepare`: fetch packages and images now. It starts no server.

use mecha::config::Definition;
use mecha::env::inert_line;
use mecha::sandbox::{Plan, Sandbox};

use crate::args::TargetFlags;
use crate::failure::{Code, Failure};
use crate::output;
use crate::signals::{ENDING, Signals};
use crate::target::Target;

pub(crate) async fn run(
    only: Option<String>,
    flags: TargetFlags,
    upgrade: bool,
) -> Result<Code, Failure> {
    let mut target = Target::resolve(&flags)?;
    only.iter().try_for_each(|name| target.keep_only(name))?;
    let events = crate::events::open(target.events.as_deref())?;
    let mut signals = Signals::catch(ENDING)?;
    let mut codes = Vec::new();
    for server in target.servers {
        let prepare = async {
            let definition = server.definition?;
            if definition.server.remote.is_some() {
                let label = inert_line(definition.server.label());
                return output::result(format!("{label}: remote, so nothing to fetch\n")).await;
            }
            let sandbox = Sandbox::new(definition.sandbox.clone()).with_events(events.clone());
            let launch = match upgrade {
                true => sandbox.upgrade(&definition.server, &target.here).await?,
                false => sandbox.prepare(&definition.server, &target.here).await?,
            };
            check_pin(&definition, launch.plan(), upgrade)?;
            output::result(inert_line(&summary(launch.plan())) + "\n").await
        };
        tokio::select! {
            prepared = prepare => codes.extend(prepared.err().map(|failure| failure.report())),
            signal = signals.next() => return Ok(Code::Signal(signal)),
        }
    }
    Ok(codes.first().copied().unwrap_or(Code::Success))
}

/// An upgrade is meant to differ, and is not used until it is pinned.
fn check_pin(definition: &Definition, plan: &Plan, upgrade: bool) -> Result<(), Failure> {
    let drift = definition.pin.as_ref().map(|pin| mecha::pin::code_drift(pin, definition, plan));
    let Some(drift) = drift.filter(|drift| !drift.is_empty()) else { return Ok(()) };
    let (server, parts) = (&plan.server, drift.changed.join(" "));
    if upgrade {
        tracing::warn!("server {server:?} keeps its pin until `mecha-run pin` moves it");
        return Ok(());
    }
    Err(Failure::new(Code::Differs, format!("server {server:?} differs from its pin: {parts}"))
        .with_help("`mecha-run pin --check` shows how, and `mecha-run pin` accepts it"))
}

fn summary(plan: &Plan) -> String {
    let package = plan.package.as_ref().map(|package| match &package.version {
        Some(version) => format!("{} {version}", package.name),
        None => format!("the project's own {}", package.name),
    });
    let image = plan.image.as_ref().map(|image| format!("the image {image}"));
    let ready =
        package.into_iter().chain(image).reduce(|package, image| format!("{package}, on {image}"));
    format!("{}: {}", plan.server, ready.as_deref().unwrap_or("nothing to fetch"))
}
