//! The hint that a failed call gets, and the question for a host. Every site is in a network
//! namespace of the test's own.
#![cfg(test)]
#![cfg(target_os = "linux")]

mod call;
mod hosts;
#[path = "../egress/lab.rs"]
#[allow(dead_code, reason = "only its network is used here")]
mod lab;
mod paths;
mod questions;
#[path = "../egress/site.rs"]
#[allow(dead_code, unused_imports, reason = "the lab needs a part of it")]
mod site;
