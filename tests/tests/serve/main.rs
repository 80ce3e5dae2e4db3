//! `mecha-run serve`, between a client and servers that record what they receive.
#![cfg(test)]

mod bounds;
mod bridging;
mod cache;
mod client;
mod failures;
#[cfg(target_os = "linux")]
mod helpers;
mod interlock;
mod lifetime;
mod loading;
mod logs;
mod merging;
mod official;
mod relaying;
mod site;
mod stateless;
mod tolerance;
mod wire;
