//! `mecha-run serve`, between a client and servers that record what they receive.
#![cfg(test)]

mod bounds;
mod bridging;
mod cache;
mod client;
#[path = "../faults/dice.rs"]
mod dice;
mod differential;
mod failures;
#[cfg(target_os = "linux")]
mod helpers;
mod interlock;
mod lifetime;
mod loading;
mod logs;
mod merging;
mod official;
mod pinned;
mod random;
mod relaying;
#[path = "../sdks/sdk.rs"]
#[allow(dead_code, reason = "only its stdio servers are used here")]
mod sdk;
mod site;
mod stateless;
mod tasks;
mod tolerance;
mod transparent;
mod unknown;
mod wire;
