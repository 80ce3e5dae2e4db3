//! `mecha-run call`: one call of one tool.

use std::io::{self, IsTerminal};

use mecha::env::inert;
use mecha::tool::{ToolCtx, ToolOutput};
use serde_json::value::RawValue;

use crate::args::TargetFlags;
use crate::failure::{Code, Failure};
use crate::target::Target;
use crate::{output, session};

/// How much of `SERVER__TOOL` a rewritten name keeps before its hash.
const KEPT_OF_A_NAME: usize = 55;

pub(crate) async fn run(
    name: &str,
    arguments: Option<String>,
    flags: TargetFlags,
    as_json: bool,
) -> Result<Code, Failure> {
    let mut target = Target::resolve(&flags)?;
    let arguments = read_arguments(arguments)?;
    // A lone command is always started, so that a name without its prefix gets a suggestion.
    if !flags.is_one_command() {
        keep_possible_owners(name, &mut target)?;
    }
    session::with_servers(target, async |offer| {
        // The name may belong to a server that failed, and another must not answer in its place.
        if !offer.failures.is_empty() {
            return Ok(Failure::report_all(offer.failures.iter().map(|(_, failure)| failure)));
        }
        let Some(tool) = offer.tools.iter().find(|tool| tool.name() == name) else {
            return Err(
                no_such_tool(name).with_nearest(name, offer.tools.iter().map(|tool| tool.name()))
            );
        };
        let result = tool.call_raw(&arguments, &ToolCtx::default()).await?;
        let code = if result.is_error { Code::Failed } else { Code::Success };
        output::result(render(result, as_json, io::stdout().is_terminal())).await?;
        Ok(code)
    })
    .await
}

/// Kept as text, so that no number is rounded on its way to the server.
fn read_arguments(given: Option<String>) -> Result<Box<RawValue>, Failure> {
    let text = match given {
        None => "{}".to_owned(),
        Some(dash) if dash == "-" => io::read_to_string(io::stdin()).map_err(|error| {
            Failure::usage(format!("cannot read the tool's arguments from standard input: {error}"))
        })?,
        Some(text) => text,
    };
    let help = r#"write an object, and quote it for the shell, as in '{"path": "README.md"}'"#;
    match serde_json::from_str::<Box<RawValue>>(text.trim_start_matches('\u{feff}')) {
        Ok(arguments) if arguments.get().starts_with('{') => Ok(arguments),
        Ok(_) => Err(Failure::usage("the tool's arguments must be a JSON object").with_help(help)),
        Err(error) => {
            Err(Failure::usage(format!("the tool's arguments are not valid JSON: {error}"))
                .with_help(help))
        }
    }
}

fn keep_possible_owners(name: &str, target: &mut Target) -> Result<(), Failure> {
    if target.servers.iter().any(|server| could_own(&server.name, name)) {
        target.servers.retain(|server| could_own(&server.name, name));
        return Ok(());
    }
    if let Some(server) = target.disabled.iter().find(|server| could_own(server, name)) {
        return Err(no_such_tool(name).with_help(format_args!("server {server:?} is disabled")));
    }
    let tool = name.split_once("__").map_or(name, |(_, tool)| tool);
    let guesses: Vec<_> = target.servers.iter().map(|server| prefix(&server.name) + tool).collect();
    let cause = format!("there is no tool {name:?}: names are SERVER__TOOL, and no server fits");
    Err(Failure::new(Code::NoSuchTool, cause)
        .with_nearest(name, guesses.iter().map(String::as_str)))
}

/// Only picks the servers to start. Which of them gets the call is settled by their listings.
fn could_own(server: &str, name: &str) -> bool {
    let prefix = prefix(server);
    name.starts_with(prefix.get(..KEPT_OF_A_NAME).unwrap_or(&prefix))
}

fn prefix(server: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    server.chars().map(legal).chain(['_', '_']).collect()
}

fn no_such_tool(name: &str) -> Failure {
    Failure::new(Code::NoSuchTool, format!("there is no tool {name:?}"))
}

/// A program gets the server's bytes. A person gets them inert, and with a last line end.
fn render(result: ToolOutput, as_json: bool, to_terminal: bool) -> String {
    match (as_json, to_terminal) {
        (true, true) => output::escape_controls(result.raw().get()) + "\n",
        (true, false) => result.raw().get().to_owned() + "\n",
        (false, false) => result.content,
        (false, true) => inert(&result.content).lines().flat_map(|line| [line, "\n"]).collect(),
    }
}
