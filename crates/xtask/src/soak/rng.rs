//! Seeded random numbers.

use std::hash::{DefaultHasher, Hash, Hasher};

pub(super) struct Rng(DefaultHasher);

impl Rng {
    /// Each purpose has a sequence of its own, so that threads do not disturb each other's.
    pub(super) fn new(seed: u64, purpose: impl Hash) -> Self {
        let mut state = DefaultHasher::new();
        (seed, purpose).hash(&mut state);
        Self(state)
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0.write_u8(0);
        (self.0.finish() % bound as u64) as usize
    }

    pub(super) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub(super) fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|last| items.swap(last, self.below(last + 1)));
    }
}
