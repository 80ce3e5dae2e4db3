//! Which of two mounts wins.
//!
//! The most specific path wins: with `--read-only --rw build`, only `build` is writable. At one
//! path, the earliest [`Rank`] wins.

/// Who asks for a mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// The user hid it. Only what the user granted below it is still shown.
    Hidden,
    /// A socket that the user granted, which needs a mount of its own to be reachable.
    Socket,
    /// The user granted it read-only.
    ReadOnly,
    /// The user granted it to read and write.
    Writable,
    /// A protected path, or a part of the sandbox itself.
    Sandbox,
    /// The command needs it.
    Needed,
}
