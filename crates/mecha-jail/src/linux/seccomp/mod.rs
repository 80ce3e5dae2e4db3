//! The seccomp filter: [`crate::filter`] says what is refused, and [`bpf`] assembles that.

mod bpf;
mod numbers;

use rustix::io::Errno;

use super::failure::{Call, Sys};
use super::sys;

/// Installs the filter on this process and all that it starts.
pub(super) fn install(host_root: bool) -> Sys {
    let architecture = numbers::ARCHITECTURE.ok_or(Errno::NOSYS).call("seccomp")?;
    sys::install_filter(&bpf::assemble(architecture, &crate::filter::rules(host_root)))
}
