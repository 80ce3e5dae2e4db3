//! The official Rust SDK's client, over a server that mecha confines. It calls one tool.
//!
//! ```sh
//! cargo run -p mecha-launcher --example rmcp_client -- \
//!     list_directory '{"path": "."}' mcp-server-filesystem .
//! ```
#![allow(clippy::print_stdout)]

use std::error::Error;
use std::time::Duration;

use mecha::sandbox::{Sandbox, Stdio};
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;

fn main() -> Result<(), Box<dyn Error>> {
    mecha::sandbox::init(); // first, before any thread or runtime
    run(&std::env::args().skip(1).collect::<Vec<_>>())
}

#[tokio::main(flavor = "current_thread")]
async fn run(line: &[String]) -> Result<(), Box<dyn Error>> {
    let [tool, arguments, program, args @ ..] = line else {
        return Err("usage: rmcp_client TOOL JSON COMMAND [ARG...]".into());
    };
    let call =
        CallToolRequestParams::new(tool.clone()).with_arguments(serde_json::from_str(arguments)?);

    // The user wrote this line, so it may name a script or an `npx` package.
    let mut command = Sandbox::confined().command(program);
    let mut child = command.args(args).trust_args().stderr(Stdio::Null).spawn().await?;
    let streams = child.stdout.take().zip(child.stdin.take()).ok_or("its streams are not piped")?;
    let client = ().serve(streams).await?;
    println!("{:#}", serde_json::to_value(client.call_tool(call).await?)?);

    client.cancel().await?;
    child.stop(Duration::from_secs(1)).await;
    Ok(())
}
