//! OAuth, against a server and an authorization server on loopback.
#![cfg(test)]

mod command;
mod discovery;
mod embedded;
mod http;
mod issuers;
#[cfg(target_os = "linux")]
mod keyring;
mod python_sdk;
mod refresh;
mod site;
mod store;
mod user;
