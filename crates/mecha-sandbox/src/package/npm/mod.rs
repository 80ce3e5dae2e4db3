//! Packages from npm: the lines of `npx` and its like, and installing them with npm.
//!
//! [`download`] has the network and the user's [`settings`], and runs no package's code. [`build`]
//! runs that code, and has neither.

mod build;
mod download;
mod install;
mod line;
mod local;
mod manifest;
mod npmrc;
mod range;
mod settings;
mod spec;
#[cfg(test)]
mod tests;
mod tree;

pub(super) use install::install;
pub(super) use line::recognise;
pub(super) use local::local_copy;

#[cfg(fuzzing)]
pub(super) fn fuzzed(text: &str, pin: &str) -> Option<super::fuzzing::Spec> {
    let spec = spec::Spec::parse(text).ok()?;
    Some(super::fuzzing::Spec { name: spec.name(), plain: text.into(), pinned: spec.pinned(pin) })
}
