//! The command line's grammar and help.

mod check;
mod command;
mod http;
mod log;
mod manage;
mod policy;
mod protect;
mod remote;
mod target;

use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser};

pub(crate) use self::check::CheckFlags;
use self::command::examples;
pub(crate) use self::command::{Command, ServeFlags, StoreCommand};
pub(crate) use self::http::HttpFlags;
pub(crate) use self::log::LogFlags;
pub(crate) use self::manage::{ChangeFlags, GivenFlags};
pub(crate) use self::policy::PolicyFlags;
pub(crate) use self::protect::ProtectFlags;
pub(crate) use self::target::{ServerFlags, TargetFlags};

const USAGE: &str = "mecha-run COMMAND [ARG]...\n       mecha-run [POLICY] -- CMD [ARG]...";

/// Start MCP servers with only what they were granted.
///
/// With no subcommand, CMD is confined and its standard streams pass through untouched, so
/// `mecha-run --` can stand before any server's command in a client's config.
#[derive(Parser)]
#[command(
    name = "mecha-run",
    version,
    override_usage = USAGE,
    args_conflicts_with_subcommands = true,
    arg_required_else_help = true,
    after_help = examples!(
        "mecha-run protect",
        "mecha-run log --denied",
        "mecha-run --read-only -- mcp-server-filesystem .",
        "mecha-run tools -- mcp-server-git",
        r#"mecha-run call read_text_file '{"path": "README.md"}' -- mcp-server-filesystem ."#,
        "mecha-run explain --config mecha.toml"
    )
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) subcommand: Option<Command>,
    #[command(flatten)]
    pub(crate) server: ServerFlags,
}

impl Cli {
    /// Exits after `--help`, `--version` or a mistake.
    pub(crate) fn from_command_line() -> Self {
        if let Some(server) = without_flags(std::env::args_os().skip(1)) {
            return Self { subcommand: None, server };
        }
        let cli = Self::try_parse().unwrap_or_else(|error| with_tip(error).exit());
        if cli.subcommand.is_none() && !cli.server.names_a_server() {
            let message = "no command was given; it goes after `--`";
            Self::command().error(ErrorKind::MissingRequiredArgument, message).exit();
        }
        cli
    }
}

/// `-- CMD [ARG]...` needs no parser, and building that takes a twentieth of a launch.
fn without_flags(mut words: impl Iterator<Item = OsString>) -> Option<ServerFlags> {
    words.next().filter(|first| first == "--")?;
    let command: Vec<_> = words.map(|word| word.into_string().ok()).collect::<Option<_>>()?;
    (!command.is_empty()).then(|| ServerFlags { command, ..ServerFlags::default() })
}

/// A stray word is most often a command without its `--`.
fn with_tip(mut error: clap::Error) -> clap::Error {
    let word = error.get(ContextKind::InvalidArg).or(error.get(ContextKind::InvalidSubcommand));
    let stray = matches!(word, Some(ContextValue::String(word)) if !word.starts_with('-'));
    let unexpected =
        [ErrorKind::UnknownArgument, ErrorKind::InvalidSubcommand, ErrorKind::ArgumentConflict];
    if stray && unexpected.contains(&error.kind()) {
        let tip = "a subcommand comes before every flag, and a server's command comes after `--`";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn a_line_without_flags_is_read_as_the_parser_would() {
        let short = |line: &str| without_flags(line.split(' ').map(OsString::from));
        for line in ["-- x", "-- serve --help", "-- x -- --network", "-- -- x", "--  x"] {
            let parsed = Cli::try_parse_from(["mecha-run"].into_iter().chain(line.split(' ')));
            assert_eq!(short(line), Some(parsed.unwrap().server), "{line}");
        }
        for line in ["--", "--network -- x", "tools -- x"] {
            assert_eq!(short(line), None, "{line}");
        }
    }

    #[test]
    fn a_subcommands_flags_leave_its_description_alone() {
        let about = |command: &clap::Command| command.get_about().map(ToString::to_string);
        let (listed, mut built) = (Cli::command(), Cli::command());
        built.build();
        for (listed, built) in listed.get_subcommands().zip(built.get_subcommands()) {
            assert_eq!(about(listed), about(built));
        }
    }

    #[test]
    fn the_help_names_every_limit() {
        let mut cli = Cli::command();
        cli.build();
        let help = cli.find_subcommand_mut("call").unwrap().render_help().to_string();
        for name in mecha_config::LIMIT_NAMES {
            assert!(help.contains(name), "{name}");
        }
    }
}
