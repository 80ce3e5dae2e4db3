//! Which runs make up the whole.

use std::fmt;

/// One run: the scenarios that a revision requires of one side.
pub(super) struct Leg {
    pub(super) side: Side,
    pub(super) revision: &'static str,
    /// How many scenarios that is. A suite that names fewer has not proved as much.
    pub(super) required: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    Client,
    /// The gateway, in front of the fixture in this era.
    Server {
        fixture: &'static str,
    },
}

pub(super) const LEGS: &[Leg] = &[
    Leg { side: Side::Server { fixture: "legacy" }, revision: "2025-11-25", required: 30 },
    Leg { side: Side::Server { fixture: "modern" }, revision: "2025-11-25", required: 30 },
    Leg { side: Side::Client, revision: "2025-11-25", required: 18 },
    Leg { side: Side::Server { fixture: "modern" }, revision: "2026-07-28", required: 37 },
    Leg { side: Side::Client, revision: "2026-07-28", required: 32 },
];

impl Side {
    /// The suite's word for it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Server { .. } => "server",
        }
    }
}

impl fmt::Display for Leg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.revision, self.side.name())?;
        match self.side {
            Side::Client => Ok(()),
            Side::Server { fixture } => write!(f, ", {fixture} fixture"),
        }
    }
}
