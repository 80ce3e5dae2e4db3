//! The client against scripted HTTP servers on loopback, judged by what those received.
#![cfg(test)]
#![cfg(feature = "http")]

mod compression;
mod cookies;
mod credentials;
mod expiry;
mod failures;
mod legacy_sse;
mod mock;
mod play;
mod resumption;
mod retry_after;
mod silence;
mod stateless;
mod streamable;
mod tls;
