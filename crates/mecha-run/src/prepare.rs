//! `mecha-run prepare`: fetch packages and images now. It starts no server.

use std::path::Path;

use mecha::config::{Definition, Entry};
use mecha::env::inert_line;
use mecha::sandbox::{Events, Fetch, Plan, Sandbox, SandboxError};
use mecha_config::{Backend, SandboxConfig};
use mecha_packages::UnconfinedSteps;
use mecha_sandbox::{Host, Request};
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
    let mut definition = entry.definition.clone()?;
    // Fetching needs no secret, and an image is built before any is mounted.
    definition.server.host_files.iter_mut().for_each(|file| file.error = None);
    if definition.server.remote.is_some() {
        let label = inert_line(definition.server.label());
        return output::result(format!("{label}: remote, so nothing to fetch\n")).await;
    }
    let sandbox = Sandbox::new(definition.sandbox.clone()).with_events(events.clone());
    let _step = progress::step(&format!("preparing {}", definition.server.label()));
    let plan = match for_image(&definition, &sandbox, here, events).await? {
        Some(plan) => plan,
        None => sandbox.fetch(&definition.server, here, Fetch::Accept).await?.plan().clone(),
    };
    check_pin(&definition, &plan)?;
    output::result(inert_line(&summary(&plan)) + "\n").await
}

/// In the build of an image, prepares a native server's package, and gives a plan with only that.
async fn for_image(
    Definition { server, sandbox: policy, .. }: &Definition,
    sandbox: &Sandbox,
    here: &Path,
    events: &Events,
) -> Result<Option<Plan>, SandboxError> {
    let env = sandbox.host_env();
    let is_native =
        matches!(policy.kind, Backend::Auto | Backend::Native) && policy.image.is_empty();
    let Some(steps) = UnconfinedSteps::from_env(&env)?.filter(|_| is_native) else {
        return Ok(None);
    };
    // Only `auto` tries whether the native backend runs. A granted path may be a volume, which a
    // build does not have.
    let (kind, ro, rw) = (Backend::Auto, Vec::new(), Vec::new());
    let policy = &SandboxConfig { kind, ro, rw, ..policy.clone() };
    let host = &Host::find(policy, server, here, env)?;
    let package =
        steps.prepare(Request { policy, server, host, events, fetch: Fetch::Accept }).await;
    let mut plan = Plan::default();
    plan.server = server.label().into();
    plan.details.package = package.map_err(|error| error.of_server(server.label()))?;
    let pinned = plan.details.package.as_ref().filter(|package| package.environment.is_none());
    plan.details.code.package = pinned.and_then(|package| package.pin.clone());
    Ok(Some(plan))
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
