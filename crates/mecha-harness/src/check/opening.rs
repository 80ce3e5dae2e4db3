//! The way in: the launch against its pin, the guard, and the handshake.

use mecha::config::Definition;
use mecha::mcp::McpClient;
use mecha::pin::Prepared;
use mecha::sandbox::Sandbox;

use super::verdict::{Code, Fault, Record, Stage};
use super::{Contract, Setting, blame, surface};

pub(super) async fn open(
    record: &mut Record,
    definition: &Definition,
    contract: &Contract,
    setting: &Setting,
) -> Option<McpClient> {
    let sandbox = Sandbox::new(definition.sandbox.clone()).with_events(setting.events.clone());
    let sandbox = setting.host_env.iter().cloned().fold(sandbox, Sandbox::with_host_env);
    let prepared = prepare(definition, contract, &sandbox, setting).await;
    let prepared = record.or_fail(Stage::Setup, prepared)?;
    #[cfg(feature = "http")]
    if definition.server.remote.is_some() {
        return super::guard::pass(record, &definition.server, contract, &sandbox.host_env()).await;
    }
    let client = prepared.connect().await.map_err(|error| blame::handshake(error, false));
    record.or_fail(Stage::Handshake, client)
}

async fn prepare(
    definition: &Definition,
    contract: &Contract,
    sandbox: &Sandbox,
    setting: &Setting,
) -> Result<Prepared, Fault> {
    let is_remote = cfg!(feature = "http") && definition.server.remote.is_some();
    if let Some(flag) = contract.remote_part().filter(|_| !is_remote) {
        let why = format!("is not reached over HTTP, so `{flag}` cannot be applied");
        return Err(Fault::new(Code::Usage, why));
    }
    let prepared = Prepared::new(definition, sandbox, &setting.workspace).await;
    let prepared = prepared.map_err(blame::setup)?;
    // Wider grants or another package than was pinned must not even be launched.
    surface::differs(Code::Differs, surface::FROM_PIN, prepared.drift().clone())?;
    Ok(prepared)
}
