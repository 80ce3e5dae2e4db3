//! `mecha-run call`: one call of one tool.

use std::collections::{HashMap, HashSet};
use std::io::{self, IsTerminal};

use mecha::config::ConfigFile;
use mecha::env::inert;
use mecha::mcp::McpErrorKind;
use mecha::tool::{ToolCtx, ToolOutput};
use mecha_mcp::tool::{could_own, prefixed};
use serde_json::value::RawValue;

use crate::args::TargetFlags;
use crate::failure::{Code, Failure};
use crate::target::Target;
use crate::{content, named, output, session};

pub(crate) async fn run(
    words: Vec<String>,
    flags: TargetFlags,
    as_json: bool,
) -> Result<Code, Failure> {
    let is_a_name =
        |word: &str| word != "-" && word.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
    let (only, tool, arguments) = match &words[..] {
        [tool] => (None, tool, None),
        [only, tool] if is_a_name(tool) && !flags.is_one_server() => (Some(only), tool, None),
        [tool, arguments] => (None, tool, Some(arguments)),
        [only, tool, arguments] => (Some(only), tool, Some(arguments)),
        _ => {
            return Err(Failure::usage(
                "`call` takes [NAME] TOOL [JSON]; quote the JSON for the shell",
            ));
        }
    };
    let (target, name) = find_tool(&flags, only.map(String::as_str), tool)?;
    let (name, arguments) = (name.as_str(), read_arguments(arguments.cloned())?);
    session::with_servers(target, async |session| {
        let ctx = ToolCtx { adds_notices: true, ..ToolCtx::default() };
        let result = match session.call(name, &arguments, &ctx).await {
            Err(error) if error.kind() == McpErrorKind::NotFound => {
                let catalog = session.list().await;
                let names = catalog.tools.iter().map(|tool| tool.name());
                let failure = catalog.failures.into_iter().next().map(|(_, error)| error.into());
                return Err(failure.unwrap_or_else(|| no_such_tool(name).with_nearest(name, names)));
            }
            result => result?,
        };
        let code = if result.is_error { Code::FAILED } else { Code::SUCCESS };
        output::result(render(result, as_json, io::stdout().is_terminal())).await?;
        Ok(code)
    })
    .await
}

/// The servers that may have `tool`, and its whole name. Its prefix may be any server's NAME.
fn find_tool(
    flags: &TargetFlags,
    only: Option<&str>,
    tool: &str,
) -> Result<(Target, String), Failure> {
    let Some(only) = only else {
        let found = Target::resolve(flags, None).and_then(|mut target| {
            // A lone command is always started, so that a name without its prefix gets a suggestion.
            if !flags.is_one_server() {
                keep_possible_owners(tool, &mut target)?;
            }
            Ok((target, tool.to_owned()))
        });
        return match (found, tool.split_once("__")) {
            (Err(_), Some((prefix, _))) if named::is_known(flags, prefix) => {
                find_tool(flags, Some(prefix), tool)
            }
            (found, _) => found,
        };
    };
    let target = named::target(flags, Some(only))?;
    let has_prefix = could_own(only, tool) || target.servers().all(|server| server.name.is_empty());
    Ok((target, if has_prefix { tool.to_owned() } else { prefixed(only, &[tool]).concat() }))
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

/// Drops the servers whose prefix cannot match `name`, so that none of them is started.
fn keep_possible_owners(name: &str, target: &mut Target) -> Result<(), Failure> {
    let groups = target.file.groups.clone();
    let mut groups_of: HashMap<_, Vec<_>> = HashMap::new();
    for group in &groups {
        for member in &group.members {
            groups_of.entry(member).or_default().push(group.name.clone());
        }
    }
    let prefixes =
        |server: &String| groups_of.get(server).cloned().unwrap_or_else(|| vec![server.clone()]);
    let fits = |server: &String| prefixes(server).iter().any(|prefix| could_own(prefix, name));
    if target.servers().any(|server| fits(&server.name)) {
        let ConfigFile { entries, groups, .. } = &mut target.file;
        entries.retain(|entry| !entry.enabled || fits(&entry.name));
        let left: HashSet<_> = entries.iter().map(|entry| &entry.name).collect();
        groups.retain(|group| group.members.iter().all(|member| left.contains(member)));
        return Ok(());
    }
    if let Some(server) = target.disabled().iter().find(|server| fits(server)) {
        return Err(no_such_tool(name).with_help(format_args!("server {server:?} is disabled")));
    }
    let tool = name.split_once("__").map_or(name, |(_, tool)| tool);
    let all = target.servers().flat_map(|server| prefixes(&server.name));
    let guesses: Vec<_> = all.flat_map(|prefix| prefixed(&prefix, &[tool])).collect();
    let cause = format!("there is no tool {name:?}: names are SERVER__TOOL, and no server fits");
    Err(Failure::new(Code::NO_SUCH_TOOL, cause)
        .with_nearest(name, guesses.iter().map(String::as_str)))
}

fn no_such_tool(name: &str) -> Failure {
    Failure::new(Code::NO_SUCH_TOOL, format!("there is no tool {name:?}"))
}

/// A program gets the server's bytes. A person gets them inert, and with a last line end.
fn render(result: ToolOutput, as_json: bool, to_terminal: bool) -> String {
    match (as_json, to_terminal) {
        (true, true) => output::escape_controls(result.raw().get()) + "\n",
        (true, false) => result.raw().get().to_owned() + "\n",
        (false, false) => content::plain(&result),
        (false, true) => {
            inert(&content::plain(&result)).lines().flat_map(|line| [line, "\n"]).collect()
        }
    }
}
