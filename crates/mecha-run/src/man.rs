//! `mecha-run man`: the manual page, made from the grammar so that the two cannot differ.

use clap::{Arg, Args, Command, CommandFactory};
use roff::{Roff, bold, italic, roman};

use crate::args::{Cli, TargetFlags};
use crate::failure::{Code, Failure};
use crate::output;

const EXIT_STATUS: &[(&str, &str)] = &[
    ("0", "Success."),
    ("1", "The tool reported an error, or another failure."),
    ("2", "A mistake in the flags or the config."),
    ("8", "A server could not be prepared, confined or started."),
    ("9, 10", "No response to initialize, or to tools/list."),
    ("12", "A malformed reply."),
    ("13, 14", "The wrong server; a missing tool."),
    ("15, 16", "The tools differ from the contract or the pin; the recorded surface is stale."),
    ("17", "Authentication is not enforced, or was refused."),
    ("18", "The read call of a check failed."),
    ("75", "A server could not be reached; it is worth another try."),
    (
        "125, 126, 127",
        "With no subcommand: CMD could not be confined, executed or found. Otherwise that form \
         exits as CMD did, with 128 + N for signal N.",
    ),
];

const ENVIRONMENT: &[(&str, &str)] = &[
    ("RUST_LOG", "What to log on standard error, such as debug or mecha_mcp=debug."),
    ("NO_COLOR", "Turns off the styles in help and usage errors."),
    ("DOCKER_HOST", "The engine of the Docker backend."),
];

const FILES: &[(&str, &str)] = &[
    ("$XDG_CONFIG_HOME/mecha/mecha.toml", "Your servers. By default under ~/.config."),
    ("$XDG_DATA_HOME/mecha", "Servers' private homes. By default under ~/.local/share."),
    ("$XDG_STATE_HOME/mecha", "Trust, pins, logins and backups. By default under ~/.local/state."),
    ("$XDG_CACHE_HOME/mecha", "Packages and tool lists. By default under ~/.cache."),
    ("mecha.toml, mecha.lock", "A project's servers, once trusted, and their pins."),
];

pub(crate) async fn run() -> Result<Code, Failure> {
    output::result(page().render()).await?;
    Ok(Code::Success)
}

fn page() -> Roff {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let mut target = TargetFlags::augment_args(Command::new("target").disable_help_flag(true));
    target.build();

    let mut page = Roff::new();
    page.control("TH", ["MECHA-RUN", "1", "\"\"", concat!("mecha ", env!("CARGO_PKG_VERSION"))]);
    page.control("SH", ["NAME"]);
    page.text([roman("mecha-run - a sandboxed launcher for MCP servers")]);
    page.control("SH", ["SYNOPSIS"]);
    verbatim(&mut page, usage(&cli).lines().map(str::trim));
    page.control("SH", ["DESCRIPTION"]);
    paragraphs(&mut page, &cli.get_long_about().map(ToString::to_string).unwrap_or_default());
    let (what_target_is, examples) = after_help(&cli);
    paragraphs(&mut page, &what_target_is);
    page.control("SH", ["COMMANDS"]);
    cli.get_subcommands().for_each(|command| subcommand(&mut page, command, &target));
    page.control("SH", ["TARGET AND POLICY OPTIONS"]);
    target.get_arguments().for_each(|arg| option(&mut page, arg));
    for (title, rows) in
        [("EXIT STATUS", EXIT_STATUS), ("ENVIRONMENT", ENVIRONMENT), ("FILES", FILES)]
    {
        page.control("SH", [title]);
        for (term, meaning) in rows {
            page.control("TP", []).text([bold(*term)]).text([roman(*meaning)]);
        }
    }
    page.control("SH", ["EXAMPLES"]);
    verbatim(&mut page, examples.lines().map(str::trim));
    page
}

/// A command, with the options that it has besides those of `target`.
fn subcommand(page: &mut Roff, command: &Command, target: &Command) {
    page.control("SS", [usage(command).lines().next().unwrap_or_default()]);
    paragraphs(page, &command.get_about().map(ToString::to_string).unwrap_or_default());
    let is_shared = |arg: &Arg| {
        target
            .get_arguments()
            .any(|one| one.get_id() == arg.get_id() && one.get_help() == arg.get_help())
    };
    let own = command.get_arguments().filter(|arg| arg.get_id() != "help" && !is_shared(arg));
    own.for_each(|arg| option(page, arg));
    verbatim(page, after_help(command).1.lines());
    command.get_subcommands().for_each(|inner| subcommand(page, inner, target));
}

fn option(page: &mut Roff, arg: &Arg) {
    let Some(help) = arg.get_help().filter(|_| !arg.is_hide_set()) else { return };
    let flag = arg.get_long().map(|long| bold(format!("--{long} ")));
    let value = arg.get_value_names().filter(|_| arg.get_action().takes_values());
    let term = flag.into_iter().chain(value.map(|names| italic(names.join(" "))));
    page.control("TP", []).text(Vec::from_iter(term)).text([roman(help.to_string())]);
}

fn usage(command: &Command) -> String {
    command.clone().render_usage().to_string().trim_start_matches("Usage: ").to_owned()
}

/// What a help page says before its examples, and those.
fn after_help(command: &Command) -> (String, String) {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let (before, examples) = text.split_once("Examples:\n").unwrap_or((&text, ""));
    (before.to_owned(), examples.to_owned())
}

fn paragraphs(page: &mut Roff, text: &str) {
    for paragraph in text.trim().split("\n\n") {
        page.control("PP", []).text([roman(paragraph.replace('\n', " "))]);
    }
}

fn verbatim<'a>(page: &mut Roff, lines: impl Iterator<Item = &'a str>) {
    page.control("PP", []).control("nf", []);
    for line in lines {
        page.text([roman(line)]);
    }
    page.control("fi", []);
}
