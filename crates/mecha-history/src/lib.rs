//! What servers did: their starts, exits, denials and calls, without arguments or results.
//!
//! A [`Recorder`] queues records, and a thread appends them to each server's own segments. A
//! [`Reader`] merges those. They lie in the state directory, which the sandbox hides from every server.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

mod events;
mod reader;
mod record;
mod recorder;
mod segments;
mod summary;
mod writer;

pub use reader::Reader;
pub use record::{Activity, Record};
pub use recorder::Recorder;
pub use segments::{MAX_SEGMENT_BYTES, MAX_TOTAL_BYTES};
pub use summary::{ByServer, Summary, distinct_denials, is_same_file};
