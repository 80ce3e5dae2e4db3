//! The settings that a registry applies to running servers: drift, the interlock, and groups.

/// What happens to a server that differs from its `expected_tools` or its pin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnDrift {
    /// It serves, and the difference is recorded.
    Alert,
    /// It is closed, and gets no call.
    #[default]
    Block,
    /// As `Block`, and it is recorded as quarantined.
    Quarantine,
}

/// What happens to a call that can send data out, once a session has taken in both private data
/// and untrusted input. A stricter mode is greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Interlock {
    /// Nothing.
    Off,
    /// It is recorded.
    Alert,
    /// As `Ask` where the private data came from another server than the one that would send, and
    /// otherwise as `Alert`. An approval holds for that pair of servers in that session.
    #[default]
    Auto,
    /// It is put to the user, and refused where nobody can be asked.
    Ask,
    /// It is refused.
    Block,
}

/// Interchangeable servers behind one name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    /// The prefix of its tools. No server has this name.
    pub name: String,
    /// The names of its servers, each once.
    pub members: Vec<String>,
}
