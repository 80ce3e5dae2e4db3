//! What holds when `mecha-run` is killed, finds the disk full, or is given more than its limits allow.
#![cfg(test)]
#![cfg(target_os = "linux")]

mod commands;
mod dice;
mod files;
mod full_disk;
mod job;
mod kill;
mod limits;
mod packages;
mod refresh;

#[allow(dead_code, reason = "shared with the OAuth tests")]
#[path = "../oauth/http.rs"]
mod http;
#[allow(dead_code, reason = "shared with the npm tests")]
#[path = "../npm_packages/listener.rs"]
mod listener;
#[allow(dead_code, reason = "shared with the OAuth tests")]
#[path = "../oauth/user.rs"]
mod oauth;
#[allow(dead_code, reason = "shared with the tests of protect")]
#[path = "../protect/site.rs"]
mod protect;
#[allow(dead_code, unused_imports, reason = "shared with the Python tests")]
#[path = "../python_packages/user.rs"]
mod python;
#[allow(dead_code, reason = "shared with the OAuth tests")]
#[path = "../oauth/site.rs"]
mod site;
#[allow(dead_code, unused_imports, reason = "shared with the npm tests")]
#[path = "../npm_packages/world.rs"]
mod world;
