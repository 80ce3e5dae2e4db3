//! Installing the seccomp filter. [`filter`] says what is refused, and [`bpf`] assembles that.

use std::os::fd::OwnedFd;

use super::{bpf, sys};
use crate::context::SysResult;
use crate::{Spec, filter};

/// Once the supervisor has received a call, no signal interrupts it, so no call is made twice.
pub(crate) const LISTENER: libc::c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
/// A call that a signal interrupts earlier is restarted, and does not fail with `EINTR`.
const RESTART_BEFORE_RECV: libc::c_ulong = 1 << 6;

/// Installs the filter on this process and all that it starts. Returns the supervisor's listener.
pub(super) fn install(spec: &Spec, host_root: bool) -> SysResult<Option<OwnedFd>> {
    let mut rules = filter::rules(host_root);
    if spec.rules.is_none() {
        rules.extend(spec.has_watcher.then_some(filter::UNDER_WATCHER));
        return sys::seccomp(&bpf::assemble(&rules, &[])?, 0);
    }
    rules.extend(filter::rules_under_supervisor());
    if spec.nested_namespaces {
        filter::nested::allow(&mut rules);
    }
    let best = LISTENER | RESTART_BEFORE_RECV;
    let flags = if sys::supports_seccomp_flags(best) { best } else { LISTENER };
    sys::seccomp(&bpf::assemble(&rules, filter::SUPERVISED)?, flags)
}
