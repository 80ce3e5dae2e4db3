//! `mecha-run man`: the manual page, made from the grammar so that the two cannot differ.

use std::io;

use clap::{Arg, Args, Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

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
    ("NO_COLOR", "Turns off colour."),
    ("MECHA_NO_HISTORY", "Turns off the history."),
    ("DOCKER_HOST", "The engine of the Docker backend."),
];

const FILES: &[(&str, &str)] = &[
    ("$XDG_CONFIG_HOME/mecha/mecha.toml", "Your servers. By default under ~/.config."),
    ("$XDG_DATA_HOME/mecha", "Servers' private homes. By default under ~/.local/share."),
    (
        "$XDG_STATE_HOME/mecha",
        "Trust, pins, logins, backups and history. By default under ~/.local/state.",
    ),
    ("$XDG_CACHE_HOME/mecha", "Packages and tool lists. By default under ~/.cache."),
    ("mecha.toml, mecha.lock", "A project's servers, once trusted, and their pins."),
];

pub(crate) async fn run() -> Result<Code, Failure> {
    let mut page = Vec::new();
    render(&mut page).map_err(|error| Failure::other(error.to_string()))?;
    output::result(String::from_utf8_lossy(&page).into_owned()).await?;
    Ok(Code::SUCCESS)
}

fn render(page: &mut Vec<u8>) -> io::Result<()> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let target = TargetFlags::augment_args(Command::new("target").disable_help_flag(true));
    let (what_target_is, examples) = after_help(&cli);
    let description =
        format!("{}\n\n{what_target_is}", cli.get_long_about().cloned().unwrap_or_default());
    let described =
        cli.clone().about("a sandboxed launcher for MCP servers").long_about(description);
    let man = Man::new(described).title("MECHA-RUN");
    man.render_title(page)?;
    man.render_name_section(page)?;
    man.render_synopsis_section(page)?;
    man.render_description_section(page)?;
    Man::new(target.clone()).render_options_section(page)?;
    Roff::new().control("SH", ["COMMANDS"]).to_writer(page)?;
    cli.get_subcommands().try_for_each(|command| subcommand(page, command, &target))?;
    let mut roff = Roff::new();
    for (title, rows) in
        [("EXIT STATUS", EXIT_STATUS), ("ENVIRONMENT", ENVIRONMENT), ("FILES", FILES)]
    {
        roff.control("SH", [title]);
        for (term, meaning) in rows {
            roff.control("TP", []).text([bold(*term)]).text([roman(*meaning)]);
        }
    }
    roff.control("SH", ["EXAMPLES"]).to_writer(page)?;
    verbatim(page, &examples)
}

/// A subsection for a command, with the options that it has besides those of `target`.
fn subcommand(page: &mut Vec<u8>, command: &Command, target: &Command) -> io::Result<()> {
    let usage = command.clone().render_usage().to_string();
    Roff::new()
        .control("SS", usage.trim_start_matches("Usage: ").lines().take(1))
        .to_writer(page)?;
    let is_shared = |arg: &Arg| {
        let is_same = |one: &Arg| one.get_id() == arg.get_id() && one.get_help() == arg.get_help();
        arg.get_id() == "help" || target.get_arguments().any(is_same)
    };
    let man = Man::new(
        command.clone().mut_args(|arg| if is_shared(&arg) { arg.hide(true) } else { arg }),
    );
    // `clap_mangen` makes a page for each command. On one page, their headings are left out.
    let mut sections = Vec::new();
    man.render_description_section(&mut sections)?;
    man.render_options_section(&mut sections)?;
    let lines = sections.split_inclusive(|byte| *byte == b'\n');
    page.extend(lines.filter(|line| !line.starts_with(b".SH")).flatten());
    verbatim(page, &after_help(command).1)?;
    command.get_subcommands().try_for_each(|inner| subcommand(page, inner, target))
}

/// What a help page says before its examples, and those.
fn after_help(command: &Command) -> (String, String) {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let (before, examples) = text.split_once("Examples:\n").unwrap_or((&text, ""));
    (before.to_owned(), examples.to_owned())
}

fn verbatim(page: &mut Vec<u8>, text: &str) -> io::Result<()> {
    Roff::new()
        .control("PP", [])
        .control("nf", [])
        .text([roman(text)])
        .control("fi", [])
        .to_writer(page)
}
