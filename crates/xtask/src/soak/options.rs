//! The command line.

use std::hash::{BuildHasher, RandomState};
use std::path::{self, PathBuf};
use std::time::Duration;

use crate::Result;

/// Fewer would leave some kind of server out.
const FEWEST_SERVERS: usize = 8;

pub(super) struct Options {
    pub(super) is_short: bool,
    pub(super) seed: u64,
    pub(super) servers: usize,
    pub(super) clients: usize,
    pub(super) calls: u64,
    pub(super) time_limit: Duration,
    /// `mecha-run` and `soak-server`, built already.
    pub(super) bin: Option<PathBuf>,
    pub(super) server: Option<PathBuf>,
}

impl Options {
    pub(super) fn parse(args: &[String]) -> Result<Self> {
        let is_short = args.iter().any(|arg| arg == "--short");
        let (servers, clients, calls, minutes) =
            if is_short { (24, 16, 10_000, 10) } else { (200, 64, 1_000_000, 60) };
        let (seed, time_limit) = (RandomState::new().hash_one(()), Duration::from_mins(minutes));
        let mut options =
            Self { is_short, seed, servers, clients, calls, time_limit, bin: None, server: None };
        let mut args = args.iter().filter(|arg| *arg != "--short");
        while let Some(arg) = args.next() {
            let mut value = || args.next().ok_or_else(|| format!("{arg} needs a value"));
            let number = |text: &str| text.parse::<u64>().or(Err(format!("{arg} takes a number")));
            match arg.as_str() {
                "--seed" => options.seed = number(value()?)?,
                "--servers" => options.servers = number(value()?)?.try_into()?,
                "--clients" => options.clients = number(value()?)?.try_into()?,
                "--calls" => options.calls = number(value()?)?,
                "--seconds" => options.time_limit = Duration::from_secs(number(value()?)?),
                "--bin" => options.bin = Some(path::absolute(value()?)?),
                "--server" => options.server = Some(path::absolute(value()?)?),
                _ => return Err(format!("unknown argument {arg}; see `cargo xtask help`").into()),
            }
        }
        if options.servers < FEWEST_SERVERS || options.clients == 0 {
            return Err(format!("a soak needs {FEWEST_SERVERS} servers and a client").into());
        }
        Ok(options)
    }
}
