//! `cargo xtask bench`: mecha beside its peers, interleaved in one run.
//!
//! A measure prints its tables and returns its rows of the summary. Add one to [`MEASURES`].

mod client;
mod fixture;
mod hardware;
mod measures;
mod programs;
mod resident;
mod rounds;
mod running;
mod summary;
mod table;

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;

use self::fixture::Fixture;
use self::measures::MEASURES;
use self::programs::Programs;
use crate::Result;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Take only these measures
    #[arg(value_parser = PossibleValuesParser::new(MEASURES.iter().map(|measure| measure.name)))]
    names: Vec<String>,
    /// The number of rounds
    #[arg(long)]
    runs: Option<NonZeroUsize>,
    /// Measure this mecha-run
    #[arg(long, value_parser = crate::absolute)]
    bin: Option<PathBuf>,
    /// Take the programs from this directory, and build nothing
    #[arg(long, value_parser = crate::absolute)]
    bin_dir: Option<PathBuf>,
    /// An earlier mecha-run to compare with
    #[arg(long, value_parser = crate::absolute)]
    before: Option<PathBuf>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let fixture = Fixture::new(Programs::obtain(options)?)?;
    let wants = |name| options.names.is_empty() || options.names.iter().any(|it| it == name);
    println!("{}", hardware::describe());
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    for measure in MEASURES.iter().filter(|measure| wants(measure.name)) {
        match (measure.take)(&fixture, options.runs.map_or(measure.runs, NonZeroUsize::get)) {
            Ok(taken) => rows.extend(taken),
            Err(error) => {
                eprintln!("error: {}: {error}", measure.name);
                failed.push(measure.name);
            }
        }
    }
    print!("\nSummary\n\n{}", summary::markdown(&rows));
    match failed.is_empty() {
        true => Ok(()),
        false => Err(format!("could not measure: {}", failed.join(", ")).into()),
    }
}
