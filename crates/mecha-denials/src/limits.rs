//! Which limit a failure is likely to come from.

use crate::denial::Denial;
use crate::{Confinement, Failure, signs};

pub(crate) fn blamed(confinement: &Confinement, failure: &Failure) -> Vec<Denial> {
    let denial = |what, flag| Denial { kind: "limit", what, flag: Some(flag), is_suggested: true };
    let memory = confinement.memory.filter(|_| failure.says(&[signs::NO_MEMORY])).map(|bytes| {
        let mib = bytes.div_ceil(1 << 20);
        denial(format!("using more than {mib} MiB of memory"), format!("--memory {}m", 2 * mib))
    });
    let pids = confinement.pids.filter(|_| failure.says(&[signs::NO_PROCESS])).map(|pids| {
        let what = format!("having more than {pids} processes and threads");
        denial(what, format!("--pids {}", pids.saturating_mul(2)))
    });
    memory.into_iter().chain(pids).collect()
}
