//! The [`Backend`] trait, and the two backends that need no engine.

mod check;
pub mod egress;
pub(crate) mod growing_pipe;
pub mod native;
pub mod none;
mod platform;
pub mod streams;

use std::io;
use std::path::Path;
use std::sync::Arc;

pub use async_trait::async_trait;
pub use mecha_config::Backend as Kind;

pub use self::check::{Restriction, check};
pub use self::platform::{FileSystem, Identity, Image, Platform};
pub use crate::report::report;
use crate::{Plan, Process, Request, SandboxError, SandboxErrorKind, Streams};

/// What carries out a plan. Nothing outside a backend asks which one it is: the planner goes by
/// the [`Platform`] that it describes.
#[async_trait]
pub trait Backend: Send + Sync {
    /// What plans, reports and messages call it.
    fn kind(&self) -> Kind;

    /// What it can enforce. A policy that asks for more is refused.
    fn enforces(&self) -> &'static [Restriction];

    /// Finds what it needs on this machine, or fails as [`SandboxErrorKind::Unavailable`].
    async fn probe(&mut self, request: Request<'_>) -> Result<Platform, SandboxError>;

    /// Who the server is to be, if it is confined. An error refuses the request on this machine.
    fn identity(&self, _request: Request<'_>) -> Result<Option<Identity>, SandboxError> {
        Ok(None)
    }

    /// Takes out of a plan what the backend provides itself, and adds its own notes and gaps.
    fn adapt(&self, _plan: &mut Plan, _request: Request<'_>) {}

    /// Starts the plan. Dropping this future must leave no process behind.
    async fn start(&self, plan: Plan, streams: Streams) -> Result<Process, SandboxError>;
}

/// A backend that has been probed, with what it found.
#[derive(Clone)]
pub struct Probed {
    pub(crate) backend: Arc<dyn Backend>,
    /// What it can do on this machine.
    pub platform: Platform,
}

impl Probed {
    /// Probes `backend`.
    pub async fn new(
        mut backend: Box<dyn Backend>,
        request: Request<'_>,
    ) -> Result<Self, SandboxError> {
        let platform = backend.probe(request).await?;
        Ok(Self { backend: backend.into(), platform })
    }
}

/// The error for a program that the kernel would not execute.
fn exec_error(program: &Path, error: &io::Error) -> SandboxError {
    let kind = match error.kind() {
        io::ErrorKind::NotFound => SandboxErrorKind::NotFound,
        _ => SandboxErrorKind::NotExecutable,
    };
    SandboxError::new(kind, format!("cannot execute {}: {error}", program.display()))
}
