//! The client against servers in memory, judged by what those received.
#![cfg(test)]

mod eras;
mod played;
mod rounds;
mod stateless;
mod subscriptions;
