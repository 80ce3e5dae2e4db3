//! Remote servers behind the command line and the registry, judged by what a loopback server received.
#![cfg(test)]

mod commands;
mod library;
mod mock;
mod pins;

#[allow(dead_code, reason = "shared with the command line's tests")]
#[path = "../cli/run.rs"]
mod cli;
