//! What is asked of a connected server: its name, its tools, and one read call.

use std::time::Duration;

use mecha::config::Definition;
use mecha::mcp::{McpClient, ToolChanges};
use mecha::tool::ToolCtx;
use mecha_pins::Context;
use tokio::time::timeout;

use super::tool_list::ToolList;
use super::verdict::{Code, Failure, Recorder, Stage};
use super::{Contract, ReadCall, classify};

/// How many lists are read from a server that keeps saying that its tools have changed.
const MAX_LISTINGS: usize = 8;

pub(super) async fn examine(
    recorder: &mut Recorder,
    client: &McpClient,
    definition: &Definition,
    contract: &Contract,
) {
    let info = client.server_info();
    // A name that the contract gave is no secret, although it may be a part of the URL.
    let agreed = contract.server.clone().filter(|_| contract.server == info.name);
    recorder.verdict.name = agreed.or(info.name.as_deref().map(|name| client.inner().quote(name)));
    let revision = info.revision.as_ref().map_or("unstated", |revision| revision.as_str());
    let mut changes = client.tool_changes();
    let steps = async {
        recorder.step(Stage::Handshake, Ok(format!("protocol {revision}")))?;
        if let Some(expected) = &contract.server {
            recorder.step(Stage::Identity, identity(client, expected))?;
        }
        recorder.step(Stage::Tools, tools(client, &mut changes, definition, contract).await)?;
        recorder.step(Stage::Read, read(client, contract.read.as_ref()?).await)?;
        // A server may show other tools once it is in use.
        if has_changed(&mut changes).await {
            recorder.step(Stage::Tools, tools(client, &mut changes, definition, contract).await)?;
        }
        Some(())
    };
    steps.await;
}

fn identity(client: &McpClient, expected: &str) -> Result<String, Failure> {
    let found = match client.server_info().name.as_deref() {
        Some(name) if name == expected => return Ok("the expected server".into()),
        Some(name) => format!("it calls itself {:?}", client.inner().quote(name)),
        None => "it gives no name".into(),
    };
    Err(Failure::new(Code::WrongServer, format!("is the wrong server: {found}, not {expected:?}")))
}

/// Checks the first list that did not change while it was being read.
async fn tools(
    client: &McpClient,
    changes: &mut ToolChanges,
    definition: &Definition,
    contract: &Contract,
) -> Result<String, Failure> {
    for _ in 0..MAX_LISTINGS {
        let (tools, malformed) = client.inner().listing().await.map_err(classify::listing)?;
        if !has_changed(changes).await {
            let context = &match definition.pin.as_ref().is_some_and(|pin| pin.context.is_some()) {
                true => Context::read(client.inner()).await,
                false => Context::default(),
            };
            let tool_list =
                ToolList { tools: &tools, malformed: &malformed, context, definition, contract };
            return tool_list.check(|name| client.inner().quote(name));
        }
    }
    let why = format!("changed its tools during each of {MAX_LISTINGS} listings");
    Err(Failure::new(Code::Differs, why))
}

async fn has_changed(changes: &mut ToolChanges) -> bool {
    timeout(Duration::ZERO, changes.changed()).await == Ok(true)
}

async fn read(
    client: &McpClient,
    ReadCall { tool, arguments }: &ReadCall,
) -> Result<String, Failure> {
    let output = client.inner().call(tool, arguments, &ToolCtx::default(), None).await;
    let output = output.map_err(classify::read)?;
    let result = mecha::mcp::Object::parse(output.raw()).unwrap_or_default();
    let mut contents = [result.get("content"), output.structured()].into_iter().flatten();
    let why = if output.is_error {
        format!("reported an error: {}", client.inner().quote(&output.content))
    } else if contents.all(|content| content.get() == "null") {
        "gave a result with no 'content'".into()
    } else {
        return Ok(format!("read {tool:?}"));
    };
    Err(Failure::new(Code::ReadFailed, format!("failed the read call: {tool:?} {why}")))
}
