//! The native backend's filter as an engine's seccomp profile.
//!
//! It replaces the engine's own, which lets through set-id files, the 32-bit ABI and, in older
//! versions, io_uring and vsock. It also refuses what the engine's own would have.

use mecha_jail::filter::{self, Condition, Rule};
use serde_json::{Value, json};

/// The native filter denies every call above a certain number. A profile must name them.
const NEWER: [&str; 2] = ["open_tree_attr", "listns"];
/// What Docker's own profile refuses beyond the native filter, of the calls that need no capability.
const REFUSED_BY_DOCKER: [&str; 5] =
    ["get_mempolicy", "set_mempolicy", "set_mempolicy_home_node", "mbind", "personality"];
const EPERM: u32 = 1;
const ENOSYS: u32 = 38;

pub(super) fn profile(host_root: bool) -> Value {
    // Without `filter::UNDER_WATCHER`: newer runtimes call `openat2` once the filter is on.
    let mut rules = filter::rules(host_root);
    rules.extend(NEWER.map(|call| Rule { call, conditions: Vec::new(), errno: ENOSYS }));
    rules.extend(REFUSED_BY_DOCKER.map(|call| Rule { call, conditions: Vec::new(), errno: EPERM }));
    // With no architecture listed, only the native one is allowed.
    json!({ "defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules.iter().flat_map(entries).collect::<Vec<_>>() })
}

/// A profile can only join comparisons with "and", so a rule takes one entry for each way to match.
fn entries(rule: &Rule) -> Vec<Value> {
    let mut alternatives: Vec<Vec<Value>> = vec![Vec::new()];
    for test in &rule.conditions {
        let comparisons = comparisons(*test);
        let pairs = alternatives
            .iter()
            .flat_map(|alternative| comparisons.iter().map(move |one| (alternative, one)));
        alternatives = pairs
            .map(|(alternative, one)| alternative.iter().chain([one]).cloned().collect())
            .collect();
    }
    let entry = |args| json!({ "names": [rule.call], "action": "SCMP_ACT_ERRNO", "errnoRet": rule.errno, "args": args });
    alternatives.into_iter().map(entry).collect()
}

/// Comparisons of which one holds whenever `test` does.
fn comparisons(test: Condition) -> Vec<Value> {
    let masked = |index, mask: u32, value: u32| json!({ "index": index, "op": "SCMP_CMP_MASKED_EQ", "value": mask, "valueTwo": value });
    match test {
        Condition::AnyBit(index, bits) => (0..32)
            .map(|bit| 1 << bit)
            .filter(|bit| bits & bit != 0)
            .map(|bit| masked(index, bit, bit))
            .collect(),
        Condition::Equals(index, value) => vec![masked(index, u32::MAX, value)],
        Condition::NoneOf(index, values) => {
            let highest = values.iter().copied().max().unwrap_or(0);
            let between = (0..highest)
                .filter(|value| !values.contains(value))
                .map(|value| masked(index, u32::MAX, value));
            between
                .chain([json!({ "index": index, "op": "SCMP_CMP_GT", "value": highest })])
                .collect()
        }
    }
}
