//! `cargo xtask bench`: mecha beside its peers, interleaved in one run.
//!
//! A measure is a function from a [`Rig`] to its contenders. Add one to [`MEASURES`].

mod docker;
mod first_reply;
mod hardware;
mod packages;
mod rig;
mod samples;

use std::path::PathBuf;
use std::time::Duration;

use self::rig::Rig;
use self::samples::Samples;
use crate::{Result, cargo};

const WARM_UP: usize = 10;
/// The kernel takes a namespace apart after its last process has gone; that is not the next
/// contender's cost.
const PAUSE: Duration = Duration::from_millis(20);

const MEASURES: &[Measure] = &[first_reply::MEASURE, docker::MEASURE, packages::NPX, packages::UVX];

struct Measure {
    title: &'static str,
    /// The contender that ratios are taken against. If it is missing, the first one is.
    baseline: &'static str,
    /// The number of samples, unless `--runs` gives one.
    runs: usize,
    /// With none, the measure is skipped.
    contenders: fn(&Rig) -> Result<Vec<Contender>>,
}

struct Contender {
    name: &'static str,
    /// Takes one sample.
    time: Box<dyn FnMut() -> Result<Duration>>,
}

pub(crate) fn run(args: &[String]) -> Result<()> {
    let (mut given, mut runs) = (None::<PathBuf>, None);
    for option in args.chunks(2) {
        match option {
            [name, path] if name == "--bin" => given = Some(std::path::absolute(path)?),
            [name, count] if name == "--runs" => {
                runs = Some(count.parse().ok().filter(|&n| n > 0).ok_or("--runs takes a number")?);
            }
            _ => return Err(format!("unknown arguments\n{}", crate::USAGE).into()),
        }
    }
    let rig = match given {
        Some(mecha_run) => {
            let built = cargo::build(&["--package=xtask", "--bin=instant-server"])?;
            Rig::new(mecha_run, &cargo::program(&built, "instant-server")?)?
        }
        None => {
            let built = cargo::build(&["--release", "--package=mecha-run"])?;
            let server = cargo::build(&["--release", "--package=xtask", "--bin=instant-server"])?;
            Rig::new(
                cargo::program(&built, "mecha-run")?,
                &cargo::program(&server, "instant-server")?,
            )?
        }
    };
    println!("{}", hardware::describe());
    for measure in MEASURES {
        let (contenders, runs) = ((measure.contenders)(&rig)?, runs.unwrap_or(measure.runs));
        if contenders.is_empty() {
            continue;
        }
        let results = interleave(contenders, runs)?;
        print!(
            "\n{} ({runs} runs each)\n\n{}",
            measure.title,
            samples::table(&results, measure.baseline)
        );
    }
    Ok(())
}

/// Samples each contender once a round, so that a change in the machine's load meets them all.
fn interleave(mut contenders: Vec<Contender>, runs: usize) -> Result<Vec<Samples>> {
    let mut times = vec![Vec::with_capacity(runs); contenders.len()];
    let mut order: Vec<usize> = (0..contenders.len()).collect();
    for round in 0..WARM_UP + runs {
        for &at in &order {
            std::thread::sleep(PAUSE);
            let Contender { name, time } = &mut contenders[at];
            let taken = time().map_err(|error| format!("{name}: {error}"))?;
            times[at].extend((round >= WARM_UP).then_some(taken));
        }
        // Nobody always runs after the same contender.
        if round % 2 == 0 { order.reverse() } else { order.rotate_left(1) }
    }
    Ok(contenders.iter().zip(times).map(|(who, times)| Samples::new(who.name, times)).collect())
}
