//! Test MCP servers and their confinement.
//!
//! A program that links this crate is its own sandbox helper and its own probe, even under
//! `cargo test`, where no `main` calls `mecha::sandbox::init()`.
//!
//! ```
//! use mecha::sandbox::{Backend, SandboxConfig};
//! use mecha_harness::suite;
//!
//! # tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
//! let control = suite::run(SandboxConfig::default()).await?;
//! match suite::run(SandboxConfig { kind: Backend::Native, ..Default::default() }).await {
//!     Ok(native) => assert_eq!(native.failures(&control), Vec::<&str>::new()),
//!     Err(error) => mecha_harness::skip(&error.to_string()),
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(()) })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod probe;
mod skip;
pub mod suite;

pub use skip::skip;

mecha_jail::before_main!(init);

/// Takes on the role of probe or helper if this process was started as one, and otherwise returns.
///
/// It runs before `main` by itself. Call it from `main` as well where the C library does not show
/// a program its arguments that early, as musl does not.
pub fn init() {
    if std::env::args_os().nth(1).is_some_and(|role| role == probe::ROLE) {
        std::process::exit(probe::serve().map_or(1, |()| 0));
    }
    mecha::sandbox::init();
}
