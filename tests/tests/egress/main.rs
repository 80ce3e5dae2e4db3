//! Real clients behind `--allow-host`. Every site is a listener of the test's own, on loopback or in
//! a network namespace of its own.
#![cfg(test)]
#![cfg(target_os = "linux")]

mod browser;
mod budget;
mod clients;
mod company;
mod forwards;
mod lab;
mod names;
mod programs;
mod reports;
mod secrets;
mod site;
mod upstream;
