//! `cargo xtask bench`: mecha beside its peers, interleaved in one run.
//!
//! A measure prints its tables and returns its rows of the summary. Add one to [`MEASURES`].

mod client;
mod hardware;
mod measures;
mod options;
mod programs;
mod resident;
mod rig;
mod rounds;
mod running;
mod summary;
mod table;

use self::measures::MEASURES;
use self::options::Options;
use self::programs::Programs;
use self::rig::Rig;
use crate::Result;

pub(crate) fn run(args: &[String]) -> Result<()> {
    let options = Options::parse(args)?;
    let rig = Rig::new(Programs::obtain(&options)?)?;
    println!("{}", hardware::describe());
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    for measure in MEASURES.iter().filter(|measure| options.wants(measure.name)) {
        match (measure.take)(&rig, options.runs.unwrap_or(measure.runs)) {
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
