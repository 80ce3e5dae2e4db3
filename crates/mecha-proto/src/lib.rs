//! JSON-RPC and MCP as a state machine without I/O.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
//!
//! A [`Framer`] cuts a stream into lines. A [`Session`] takes those lines and the time, and says
//! what to send and how each request ended. Results stay raw JSON, so that unknown fields and big
//! numbers survive; [`ServerInfo`], [`Listing`] and [`CallResult`] read what a client needs of them.
//!
//! ```
//! use std::time::{Duration, Instant};
//! use mecha_proto::{Event, Fault, Request, RequestId, Session, Timeouts};
//!
//! let mut session = Session::new(&Default::default());
//! let (now, second) = (Instant::now(), Duration::from_secs(1));
//! session.request(now, RequestId::fresh(), Request::ping(), Timeouts::fixed(second));
//! assert!(session.poll_transmit().is_some());
//!
//! session.expire(now + second);
//! assert!(matches!(session.poll_event(), Some(Event::Done(_, Err(Fault::Timeout(_))))));
//! ```
#![forbid(unsafe_code)]

#[cfg_attr(not(fuzzing), allow(unreachable_pub))]
mod abridged;
mod content;
mod cursors;
mod fault;
mod framing;
mod handshake;
mod id;
mod incoming;
mod input;
mod json;
mod listing;
pub mod meta;
pub mod mirror;
mod object;
mod outgoing;
pub mod revision;
pub mod server;
mod session;
mod skim;
pub mod spelling;
pub mod sse;
mod text;

#[cfg(fuzzing)]
pub use abridged::Abridged;
pub use content::{CallResult, ContentBlock};
pub use cursors::Cursors;
pub use fault::{Fault, Limit};
pub use framing::{Frame, Framer};
pub use handshake::{ServerInfo, parse_server_info};
pub use id::{RequestId, random_token};
pub use incoming::{NotAMessage, Progress};
pub use input::{Input, InputRequired, Unanswered, result_type};
pub use json::{elements, with_finite_numbers};
pub use listing::{DroppedTool, Hints, Listing, ToolDefinition};
pub use object::{MAX_MEMBERS, Object, RpcError, pick_members};
pub use outgoing::{Envelope, Request};
pub use revision::Revision;
pub use session::{Event, Session, Timeouts};
pub use skim::Skimmed;
pub use text::{JsonText, Span};
