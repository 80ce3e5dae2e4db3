//! The command line.

use std::path::PathBuf;

use super::plan::Leg;
use crate::Result;

#[derive(Default)]
pub(super) struct Options {
    side: Option<String>,
    revision: Option<String>,
    /// A part of the names of the scenarios to run.
    pub(super) scenario: Option<String>,
    /// Where `mecha-run` and `conformance-client` are, built already.
    pub(super) bin_dir: Option<PathBuf>,
    /// Where the suite's records are kept.
    pub(super) output: Option<PathBuf>,
}

impl Options {
    pub(super) fn parse(args: &[String]) -> Result<Self> {
        let mut options = Self::default();
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            let mut value = || args.next().cloned().ok_or_else(|| format!("{arg} needs a value"));
            match arg.as_str() {
                "server" | "client" => options.side = Some(arg.clone()),
                "--revision" => options.revision = Some(value()?),
                "--scenario" => options.scenario = Some(value()?),
                "--bin-dir" => options.bin_dir = Some(value()?.into()),
                "--output" => options.output = Some(value()?.into()),
                _ => return Err(format!("unknown argument {arg}; see `cargo xtask help`").into()),
            }
        }
        Ok(options)
    }

    pub(super) fn wants(&self, leg: &Leg) -> bool {
        self.side.as_ref().is_none_or(|side| side == leg.side.name())
            && self.revision.as_ref().is_none_or(|revision| revision == leg.revision)
    }
}
