//! A host's first launch through the library, when it is large and when it is small.

use crate::bench::fixture::Fixture;
use crate::bench::rounds::{Contender, interleave};
use crate::bench::summary::{Row, Target};
use crate::bench::table::Table;
use crate::{Result, process};

const SMALL: &str = "a small host";
const LARGE: &str = "a host of 1 GiB";

pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let host = &fixture.built.library_host;
    let contender = |(name, mebibytes)| {
        let mut command = fixture.command(host);
        command.arg(mebibytes).arg(&fixture.server);
        Contender::new(name, move || Ok(process::output(&mut command)?.trim().parse::<f64>()?))
    };
    let taken = if host.exists() {
        interleave([(SMALL, "0"), (LARGE, "1024")].map(contender).into(), runs)?
    } else {
        eprintln!("note: there is no {}, so the library is left out", host.display());
        Vec::new()
    };
    let title = "spawn to first reply from the library, in a host of 1 GiB";
    let table = Table::new(title, "ms", &taken, |&millis| [millis]);
    Ok(vec![table.compare(LARGE, SMALL, Target::AtMost(1.1))])
}
