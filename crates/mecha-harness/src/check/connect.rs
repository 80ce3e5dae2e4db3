//! Connecting: the launch is compared with its pin, then come authentication and the handshake.

use mecha::config::Definition;
use mecha::mcp::McpClient;
use mecha::pin::Prepared;
use mecha::sandbox::Sandbox;

use super::verdict::{Code, Failure, Recorder, Stage};
use super::{Contract, Setting, classify, tool_list};

pub(super) async fn open(
    recorder: &mut Recorder,
    definition: &Definition,
    contract: &Contract,
    setting: &Setting,
) -> Option<McpClient> {
    let sandbox = Sandbox::new(definition.sandbox.clone()).with_events(setting.events.clone());
    let sandbox = setting.host_env.iter().cloned().fold(sandbox, Sandbox::with_host_env);
    let prepared = prepare(definition, contract, &sandbox, setting).await;
    let prepared = recorder.or_fail(Stage::Setup, prepared)?;
    #[cfg(feature = "http")]
    if definition.server.remote.is_some() {
        return super::auth::connect(recorder, &definition.server, contract, &sandbox.host_env())
            .await;
    }
    let client = prepared.connect().await.map_err(|error| classify::handshake(error, false));
    recorder.or_fail(Stage::Handshake, client)
}

async fn prepare(
    definition: &Definition,
    contract: &Contract,
    sandbox: &Sandbox,
    setting: &Setting,
) -> Result<Prepared, Failure> {
    let is_remote = cfg!(feature = "http") && definition.server.remote.is_some();
    if let Some(flag) = contract.remote_part().filter(|_| !is_remote) {
        let why = format!("is not reached over HTTP, so `{flag}` cannot be applied");
        return Err(Failure::new(Code::Usage, why));
    }
    let prepared = Prepared::new(definition, sandbox, &setting.workspace).await;
    let prepared = prepared.map_err(classify::setup)?;
    // Wider grants or another package than was pinned must not even be launched.
    tool_list::differs(Code::Differs, tool_list::FROM_PIN, prepared.drift().clone())?;
    Ok(prepared)
}
