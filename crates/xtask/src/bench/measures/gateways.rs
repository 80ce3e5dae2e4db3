//! The programs that stand between a client and its servers: ours, and the peers.

use std::path::{Path, PathBuf};
use std::process::{self, Command};

use crate::Result;
use crate::bench::client::{Http, Listening};
use crate::bench::fixture::{Fixture, Load, on_path};
use crate::test::peers;

pub(super) const SERVE: &str = "serve";
pub(super) const SERVE_HTTP: &str = "serve --http";
pub(super) const MCP_PROXY: &str = "mcp-proxy";
pub(super) const SOCAT: &str = "socat";
pub(super) const TUNED_SOCAT: &str = "socat -b 262144";
/// The tool to call, as the server names it and as `serve` does.
pub(super) const TOOL: &str = "tool_0";
pub(super) const SERVED_TOOL: &str = "s0__tool_0";

pub(super) fn direct(fixture: &Fixture, load: Load) -> Command {
    let mut command = fixture.command(&fixture.server);
    command.args(load.args());
    command
}

/// socat as it comes, which the targets are for, and with buffers for bulk.
pub(super) fn socats(fixture: &Fixture) -> Vec<(&'static str, Command)> {
    let Some(socat) = on_path("socat") else { return Vec::new() };
    let mut tuned = fixture.command(&socat);
    tuned.args(["-b", "262144"]);
    vec![(SOCAT, fixture.command(&socat)), (TUNED_SOCAT, tuned)]
}

/// Makes `socat` a relay from its standard streams to the server.
pub(super) fn in_front(socat: &mut Command, fixture: &Fixture, load: Load) {
    let server = format!("EXEC:{} {}", fixture.server.display(), load.args().join(" "));
    // It complains of the signal that ends it.
    socat.args(["STDIO", &server]).stderr(process::Stdio::null());
}

pub(super) fn serve_http(fixture: &Fixture, load: Load) -> Result<Listening> {
    Listening::spawn(|port| {
        let mut command = fixture.serve(load)?;
        command.args(["--http", &port.to_string(), "--token-env", "TOKEN"]);
        command.env("TOKEN", Http::TOKEN).stderr(process::Stdio::null());
        Ok(command)
    })
}

/// Installs mcp-proxy if need be. A note says if it cannot be had.
pub(super) fn mcp_proxy_program(fixture: &Fixture) -> Option<PathBuf> {
    let peers = peers::directory(rustix::process::geteuid().is_root(), &fixture.built.server);
    let fetched = peers::fetch_mcp_proxy(&peers);
    fetched.inspect_err(|error| eprintln!("note: mcp-proxy is left out: {error}")).ok()
}

/// It serves each server at [`mcp_proxy_path`], unconfined, and here without a log of requests.
pub(super) fn mcp_proxy(fixture: &Fixture, program: &Path, load: Load) -> Result<Listening> {
    Listening::spawn(|port| {
        let mut command = fixture.command(program);
        command.args(["--host", "127.0.0.1", "--port", &port.to_string(), "--log-level", "ERROR"]);
        let server = format!("{} {}", fixture.server.display(), load.args().join(" "));
        for n in 0..load.servers {
            command.args(["--named-server", &format!("s{n}"), &server]);
        }
        command.stderr(process::Stdio::null());
        Ok(command)
    })
}

pub(super) fn mcp_proxy_path(server: usize) -> String {
    format!("/servers/s{server}/mcp")
}
