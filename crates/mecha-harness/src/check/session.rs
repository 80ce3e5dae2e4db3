//! What is asked of a connected server: its name, its tools, and one read call.

use std::time::Duration;

use mecha::config::Definition;
use mecha::mcp::{McpClient, ToolChanges};
use mecha::tool::ToolCtx;
use tokio::time::timeout;

use super::surface::Surface;
use super::verdict::{Code, Fault, Record, Stage};
use super::{Contract, ReadCall, blame};

/// How many lists are read from a server that keeps saying that its tools have changed.
const MOST_LISTINGS: usize = 8;

pub(super) async fn examine(
    record: &mut Record,
    client: &McpClient,
    definition: &Definition,
    contract: &Contract,
) {
    let info = client.server_info();
    // A name that the contract gave is no secret, although it may be a part of the URL.
    let agreed = contract.server.clone().filter(|_| contract.server == info.name);
    record.verdict.name = agreed.or(info.name.as_deref().map(|name| client.inner().quote(name)));
    let revision = info.revision.as_ref().map_or("unstated", |revision| revision.as_str());
    let mut changes = client.tool_changes();
    let steps = async {
        record.step(Stage::Handshake, Ok(format!("protocol {revision}")))?;
        if let Some(expected) = &contract.server {
            record.step(Stage::Identity, identity(client, expected))?;
        }
        record.step(Stage::Tools, tools(client, &mut changes, definition, contract).await)?;
        record.step(Stage::Read, read(client, contract.read.as_ref()?).await)?;
        // A server may show other tools once it is in use.
        if has_changed(&mut changes).await {
            record.step(Stage::Tools, tools(client, &mut changes, definition, contract).await)?;
        }
        Some(())
    };
    steps.await;
}

fn identity(client: &McpClient, expected: &str) -> Result<String, Fault> {
    let found = match client.server_info().name.as_deref() {
        Some(name) if name == expected => return Ok("the expected server".into()),
        Some(name) => format!("it calls itself {:?}", client.inner().quote(name)),
        None => "it gives no name".into(),
    };
    Err(Fault::new(Code::WrongServer, format!("is the wrong server: {found}, not {expected:?}")))
}

/// Judges the list that stands: one that was not outdated while it was read.
async fn tools(
    client: &McpClient,
    changes: &mut ToolChanges,
    definition: &Definition,
    contract: &Contract,
) -> Result<String, Fault> {
    for _ in 0..MOST_LISTINGS {
        let (tools, malformed) = client.inner().listing().await.map_err(blame::listing)?;
        if !has_changed(changes).await {
            let surface = Surface { tools: &tools, malformed: &malformed, definition, contract };
            return surface.judge(|name| client.inner().quote(name));
        }
    }
    let why = format!("changed its tools during each of {MOST_LISTINGS} listings");
    Err(Fault::new(Code::Differs, why))
}

async fn has_changed(changes: &mut ToolChanges) -> bool {
    timeout(Duration::ZERO, changes.changed()).await == Ok(true)
}

async fn read(
    client: &McpClient,
    ReadCall { tool, arguments }: &ReadCall,
) -> Result<String, Fault> {
    let output = client.inner().call(tool, arguments, &ToolCtx::default(), None).await;
    let output = output.map_err(blame::read)?;
    let result = mecha::mcp::Object::parse(output.raw()).unwrap_or_default();
    let mut contents = [result.get("content"), output.structured()].into_iter().flatten();
    let why = if output.is_error {
        format!("reported an error: {}", client.inner().quote(&output.content))
    } else if contents.all(|content| content.get() == "null") {
        "gave a result with no 'content'".into()
    } else {
        return Ok(format!("read {tool:?}"));
    };
    Err(Fault::new(Code::ReadFailed, format!("failed the read call: {tool:?} {why}")))
}
