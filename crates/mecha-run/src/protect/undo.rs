//! `mecha-run protect --undo`, for one file.

use std::path::Path;

use mecha::env::inert_line;
use mecha_adopt::Config;

use crate::failure::Failure;
use crate::output;

pub(super) async fn run(config: &Config, state: &Path, dry_run: bool) -> Result<(), Failure> {
    let undo = if dry_run { config.preview_undo(state) } else { config.undo(state) }?;
    let servers = inert_line(&undo.servers.join(", "));
    let report = match undo.is_exact {
        _ if undo.servers.is_empty() => "  nothing to undo\n".to_owned(),
        _ if dry_run => super::diff(config, &undo.diff),
        true => format!("  put back {servers}; the file has its original bytes\n"),
        false => format!("  put back {servers}; other edits were kept\n"),
    };
    output::result(super::heading(config) + &report).await
}
