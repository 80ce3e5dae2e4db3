//! Seeded choices. `MECHA_TEST_SEED` gives others.

use std::hash::{DefaultHasher, Hash, Hasher};

pub(crate) struct Dice(DefaultHasher);

impl Dice {
    pub(crate) fn new() -> Self {
        let mut state = DefaultHasher::new();
        (std::env::var("MECHA_TEST_SEED").ok(), std::thread::current().name()).hash(&mut state);
        Self(state)
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        self.0.write_u8(1);
        self.0.finish() as usize % bound
    }
}
