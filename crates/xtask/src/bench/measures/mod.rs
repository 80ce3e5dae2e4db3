//! What is measured, and beside what.

mod calls;
mod docker;
mod egress;
mod files;
mod first_reply;
mod gateways;
mod library;
mod list;
mod memory;
mod packages;
mod results;
mod scaling;
mod secrets;
mod workspace;

use super::Fixture;
use super::summary::Row;
use crate::Result;

pub(super) struct Measure {
    pub(super) name: &'static str,
    /// The number of rounds, unless `--runs` gives one.
    pub(super) runs: usize,
    pub(super) take: fn(&Fixture, usize) -> Result<Vec<Row>>,
}

pub(super) const MEASURES: &[Measure] = &[
    Measure { name: "spawn", runs: 300, take: first_reply::take },
    Measure { name: "workspace", runs: 100, take: workspace::take },
    Measure { name: "library", runs: 60, take: library::take },
    Measure { name: "pass-through", runs: 100, take: calls::pass_through },
    Measure { name: "stdio", runs: 100, take: calls::stdio },
    Measure { name: "history", runs: 200, take: calls::history },
    Measure { name: "http", runs: 30, take: calls::http },
    Measure { name: "result", runs: 50, take: results::take },
    Measure { name: "list", runs: 15, take: list::take },
    Measure { name: "memory", runs: 5, take: memory::take },
    Measure { name: "egress", runs: 15, take: egress::take },
    Measure { name: "secret", runs: 30, take: secrets::take },
    Measure { name: "files", runs: 15, take: files::take },
    Measure { name: "scale-servers", runs: 5, take: scaling::servers },
    Measure { name: "scale-tools", runs: 10, take: scaling::tools },
    Measure { name: "scale-bytes", runs: 20, take: scaling::bytes },
    Measure { name: "docker", runs: 30, take: docker::take },
    Measure { name: "node", runs: 40, take: packages::node },
    Measure { name: "npx", runs: 10, take: packages::npx },
    Measure { name: "uvx", runs: 10, take: packages::uvx },
];
