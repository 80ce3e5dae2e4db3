//! `mecha-run completions`: a script that completes commands and flags in a shell.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::args::Cli;
use crate::failure::{Code, Failure};
use crate::output;

pub(crate) async fn run(shell: Shell) -> Result<Code, Failure> {
    // Not straight to standard output, where a closed pipe would make the generator panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "mecha-run", &mut script);
    // For bash it also spells the hyphen in two ways, and then no subcommand's flags complete.
    output::result(String::from_utf8_lossy(&script).replace("mecha__subcmd__run", "mecha__run"))
        .await?;
    Ok(Code::SUCCESS)
}
