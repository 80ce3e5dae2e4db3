//! Taking samples in turn.

use std::time::{Duration, Instant};

use crate::Result;

/// The kernel takes a namespace apart after its last process has gone; that is not the next
/// contender's cost.
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Contender<'a, T> {
    name: &'static str,
    sample: Box<dyn FnMut() -> Result<T> + 'a>,
}

impl<'a, T> Contender<'a, T> {
    pub(super) fn new(name: &'static str, sample: impl FnMut() -> Result<T> + 'a) -> Self {
        Self { name, sample: Box::new(sample) }
    }
}

/// Each contender's name and samples.
pub(super) type Taken<T> = Vec<(&'static str, Vec<T>)>;

/// Samples each contender once a round, so that a change in the machine's load meets them all.
pub(super) fn interleave<T>(mut contenders: Vec<Contender<T>>, runs: usize) -> Result<Taken<T>> {
    let warm_up = (runs / 10).clamp(2, 10);
    let mut taken: Taken<T> = contenders.iter().map(|who| (who.name, Vec::new())).collect();
    let mut order: Vec<usize> = (0..contenders.len()).collect();
    for round in 0..warm_up + runs {
        for &at in &order {
            std::thread::sleep(PAUSE);
            let Contender { name, sample } = &mut contenders[at];
            let sample = sample().map_err(|error| format!("{name}: {error}"))?;
            taken[at].1.extend((round >= warm_up).then_some(sample));
        }
        // Nobody always runs after the same contender.
        if round % 2 == 0 { order.reverse() } else { order.rotate_left(1) }
    }
    Ok(taken)
}

pub(super) fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}
