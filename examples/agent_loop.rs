//! A small agent loop around one confined server. You play the model: each line of standard input
//! is a turn, `TOOL` or `TOOL {"argument": ...}`.
//!
//! ```sh
//! echo 'list_directory {"path": "."}' |
//!     cargo run -p mecha-launcher --example agent_loop -- mcp-server-filesystem .
//! ```
#![allow(clippy::print_stdout, clippy::print_stderr)]

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;

use mecha::config::McpServerConfig;
use mecha::env::{inert, inert_line};
use mecha::mcp::McpClient;
use mecha::sandbox::{Backend, Sandbox, SandboxConfig};
use mecha::tool::{Tool, ToolCtx, ToolOutput};
use tokio::io::{AsyncBufReadExt, BufReader};

fn main() -> ExitCode {
    // The native backend re-executes this program as its helper, so this precedes the runtime.
    mecha::sandbox::init();
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn run() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let command = args.next().ok_or("usage: agent_loop COMMAND [ARG...]")?;
    let server =
        McpServerConfig { command, args: args.collect(), sandbox: true, ..Default::default() };
    let sandbox = Sandbox::new(SandboxConfig { kind: Backend::Auto, ..Default::default() });
    let workspace = std::env::current_dir()?;

    let client = McpClient::connect(&server, &sandbox, &workspace).await?;
    let tools = client.list_tools().await?;
    for tool in &tools {
        let effect = if tool.read_only() { "reads" } else { "may write" };
        eprintln!("{} ({effect}): {}", inert_line(tool.name()), inert_line(tool.description()));
    }

    let ctx = ToolCtx { workspace, ..Default::default() };
    let mut turns = BufReader::new(tokio::io::stdin()).lines();
    while let Some(turn) = turns.next_line().await? {
        // A failed turn goes back to the model, which can try something else.
        match take_turn(&tools, turn.trim(), &ctx).await {
            Ok(output) if output.is_error => println!("tool error: {}", inert(&output.content)),
            Ok(output) => println!("{}", inert(&output.content)),
            Err(error) => println!("failed: {error}"),
        }
    }
    client.close().await;
    Ok(())
}

async fn take_turn(
    tools: &[Arc<dyn Tool>],
    turn: &str,
    ctx: &ToolCtx,
) -> Result<ToolOutput, Box<dyn Error>> {
    let (name, arguments) = turn.split_once(' ').unwrap_or((turn, "{}"));
    let tool = tools.iter().find(|tool| tool.name() == name).ok_or("no such tool")?;
    Ok(tool.call(serde_json::from_str(arguments)?, ctx).await?)
}
