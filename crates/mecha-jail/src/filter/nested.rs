//! What `--browser` changes in the filter.

use libc::{CLONE_NEWNET, CLONE_NEWPID, CLONE_NEWTIME, CLONE_NEWUSER};

use super::{Condition, EPERM, NEW_NAMESPACE, Rule};

/// Lets a browser build its own sandbox, from user, PID and network namespaces and `chroot`. With
/// no mount namespace, the capabilities that it gains there can change no mount.
pub(crate) fn allow(rules: &mut Vec<Rule>) {
    rules.retain(|rule| !matches!(rule.call, "clone" | "unshare" | "chroot"));
    let clone = NEW_NAMESPACE & !(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET).cast_unsigned();
    let unshare = (NEW_NAMESPACE | CLONE_NEWTIME.cast_unsigned()) & !CLONE_NEWUSER.cast_unsigned();
    for (call, refused) in [("clone", clone), ("unshare", unshare)] {
        rules.push(Rule { call, conditions: vec![Condition::AnyBit(0, refused)], errno: EPERM });
    }
}
