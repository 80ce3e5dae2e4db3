//! Pins and trust, driven as a user drives them, and judged by what the server received.
#![cfg(test)]

mod bare;
mod drift;
mod images;
mod lock;
mod packages;
mod project;
mod release_age;
mod releases;
mod trust;
mod upgrade;

#[allow(dead_code, reason = "shared with the command line's tests")]
#[path = "../cli/run.rs"]
mod cli;
#[allow(dead_code, reason = "shared with the npm tests")]
#[path = "../npm_packages/listener.rs"]
mod listener;
#[path = "../docker/registry.rs"]
mod registry;
#[allow(dead_code, reason = "shared with the Docker tests")]
#[path = "../docker/run.rs"]
mod run;
#[allow(dead_code, reason = "shared with the Docker tests")]
#[path = "../docker/site.rs"]
mod site;
#[allow(dead_code, reason = "shared with the npm tests")]
#[path = "../npm_packages/world.rs"]
mod world;
