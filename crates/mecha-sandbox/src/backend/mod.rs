//! The backends, each of which carries out a [`Plan`](crate::Plan).

#[cfg(feature = "docker")]
pub(crate) mod docker;
mod elastic;
pub(crate) mod native;
pub(crate) mod none;

use std::io;
use std::path::Path;

use crate::{SandboxError, SandboxErrorKind};

/// The error for a program that the kernel would not execute.
fn exec_error(program: &Path, error: &io::Error) -> SandboxError {
    let kind = match error.kind() {
        io::ErrorKind::NotFound => SandboxErrorKind::NotFound,
        _ => SandboxErrorKind::NotExecutable,
    };
    SandboxError::new(kind, format!("cannot execute {}: {error}", program.display()))
}
