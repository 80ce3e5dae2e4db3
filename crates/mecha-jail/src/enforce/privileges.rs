//! Dropping the capabilities that the user namespace granted.

use rustix::io::Errno;
use rustix::process::{DumpableBehavior, Resource, Rlimit, set_dumpable_behavior, setrlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::context::{Call, SysResult};

/// No program that is executed later gets a capability. This process keeps those that it has.
pub(super) fn clear_bounding_set() -> SysResult {
    for bit in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << bit);
        match thread::remove_capability_from_bounding_set(capability) {
            Err(Errno::INVAL) => break, // past the last one that this kernel knows
            result => result.call("prctl")?,
        }
    }
    Ok(())
}

/// After this, no capability is held or can be gained, and no process inside can read this one's
/// memory, environment or descriptors.
pub(super) fn drop_all(is_supervised: bool) -> SysResult {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    thread::set_capabilities(None, sets).call("capset")?;
    thread::set_no_new_privs(true).call("prctl")?;
    set_dumpable_behavior(DumpableBehavior::NotDumpable).call("prctl")?;
    if is_supervised {
        // The kernel would write a core file into the server's directory, bypassing the supervisor.
        let zero = Rlimit { current: Some(0), maximum: Some(0) };
        setrlimit(Resource::Core, zero).call("setrlimit")?;
    }
    Ok(())
}
