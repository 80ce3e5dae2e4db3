//! The flags of `log`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub(crate) struct LogFlags {
    /// Only this server, as `mecha-run list` names it
    #[arg(value_name = "NAME")]
    pub(crate) name: Option<String>,
    /// Its config file or project directory, if several servers have that name
    #[arg(long, value_name = "FILE", requires = "name")]
    pub(crate) origin: Option<PathBuf>,
    /// Only what was stopped, each with the command that allows it
    #[arg(long)]
    pub(crate) denied: bool,
    /// Keep printing new records
    #[arg(long, short)]
    pub(crate) follow: bool,
    /// Print one line of JSON for each record
    #[arg(long)]
    pub(crate) json: bool,
}
