//! `mecha-run tools`: every tool, with its effective capabilities.

use mecha::env::inert_line;
use mecha::registry::{Catalog, Served};
use mecha::tool::{Capabilities, Tool};
use mecha_terminal::style::Tone;
use mecha_terminal::table::{self, Cell};
use serde::Serialize;
use serde_json::Value;

use crate::args::TargetFlags;
use crate::failure::{Code, Failure};
use crate::output;
use crate::session;

/// How many characters of a description the table shows.
const MAX_SUMMARY_CHARS: usize = 60;

pub(crate) async fn run(
    only: Option<String>,
    flags: TargetFlags,
    as_json: bool,
) -> Result<Code, Failure> {
    session::with_servers(crate::named::target(&flags, only.as_deref())?, async |session| {
        let mut catalog = session.list().await;
        let failures: Vec<(String, Failure)> =
            catalog.failures.drain(..).map(|(name, error)| (name, error.into())).collect();
        match as_json {
            _ if catalog.servers.is_empty() && !failures.is_empty() => {}
            true => output::json(&listing(&catalog, &failures)).await?,
            false => output::result(tables(&catalog)).await?,
        }
        Ok(Failure::report_all(failures.iter().map(|(_, failure)| failure)))
    })
    .await
}

/// The names of the capabilities that are set.
pub(crate) fn capability_names(capabilities: Capabilities) -> Vec<&'static str> {
    let Capabilities { private_data, untrusted_input, external_send, destructive } = capabilities;
    let all = [
        ("private_data", private_data),
        ("untrusted_input", untrusted_input),
        ("external_send", external_send),
        ("destructive", destructive),
    ];
    all.into_iter().filter_map(|(name, set)| set.then_some(name)).collect()
}

fn tools_of<'a>(catalog: &'a Catalog, server: &Served) -> impl Iterator<Item = &'a dyn Tool> {
    catalog.tools.iter().map(|tool| &**tool).filter(|tool| tool.server() == server.label)
}

#[derive(Serialize)]
struct Listing<'a> {
    tools: Vec<Listed<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    errors: Vec<Value>,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    server: &'a str,
    upstream_name: &'a str,
    description: &'a str,
    #[serde(rename = "inputSchema")]
    input_schema: &'a Value,
    read_only: bool,
    capabilities: Capabilities,
    confined: bool,
    remote: bool,
}

fn listing<'a>(catalog: &'a Catalog, failures: &[(String, Failure)]) -> Listing<'a> {
    let tools = catalog.servers.iter().flat_map(|server| {
        tools_of(catalog, server).map(|tool| Listed {
            name: tool.name(),
            server: tool.server(),
            upstream_name: tool.upstream_name(),
            description: tool.description(),
            input_schema: tool.input_schema(),
            read_only: tool.read_only(),
            capabilities: tool.capabilities(),
            confined: server.confined,
            remote: server.remote,
        })
    });
    let errors = failures.iter().map(|(name, failure)| failure.to_json(name));
    Listing { tools: tools.collect(), errors: errors.collect() }
}

fn tables(catalog: &Catalog) -> String {
    catalog.servers.iter().map(|server| table(catalog, server)).collect::<Vec<_>>().join("\n")
}

fn table(catalog: &Catalog, server: &Served) -> String {
    let rows: Vec<_> = tools_of(catalog, server).map(row).collect();
    let state = match server {
        Served { remote: true, .. } => Tone::Plain.paint("remote"),
        Served { confined: true, .. } => Tone::Good.paint("confined"),
        _ => Tone::Bad.paint("unconfined"),
    };
    let plural = if rows.len() == 1 { "" } else { "s" };
    format!("server {:?}: {state}, {} tool{plural}\n", inert_line(&server.label), rows.len())
        + &table::render("  ", ["TOOL", "CAPABILITIES", "DESCRIPTION"], rows)
}

fn row(tool: &dyn Tool) -> [Cell; 3] {
    let mut can = capability_names(tool.capabilities());
    can.extend(tool.read_only().then_some("read_only"));
    let can = if can.is_empty() { "-".to_owned() } else { can.join(",") };
    [tool.name(), &can, &summary(tool.description())].map(Cell::plain)
}

fn summary(description: &str) -> String {
    let whole = inert_line(description);
    match whole.char_indices().nth(MAX_SUMMARY_CHARS) {
        Some((cut, _)) => format!("{}...", whole[..cut].trim_end()),
        None => whole,
    }
}
