//! Assertions on how `mecha-run -- CMD` ended.

use mecha_harness::Ran;

/// Tells a command that the sandbox stopped from one that was never started.
pub trait Passthrough {
    /// The command was started, and failed by itself.
    #[track_caller]
    fn denied(self);

    /// Nothing was started, and the error has these words.
    #[track_caller]
    fn refused(self, words: &str);
}

impl Passthrough for Ran {
    fn denied(self) {
        assert!(matches!(self.code, Some(1..125)), "{self:#?}");
    }

    fn refused(self, words: &str) {
        assert!(self.out.is_empty(), "{self:#?}");
        self.failed(125, &[words]);
    }
}
