//! Real clients behind `--allow-host`. Every site is a loopback listener of the test's own.
#![cfg(test)]
#![cfg(target_os = "linux")]

mod clients;
mod forwards;
mod reports;
mod site;
mod upstream;
