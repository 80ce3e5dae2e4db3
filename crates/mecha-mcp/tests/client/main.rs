//! The client against scripted servers, judged by what those received.
#![cfg(test)]

mod calls;
mod eras;
mod lifetime;
mod limits;
mod listing;
mod played;
mod rounds;
mod scripted;
mod startup;
mod stateless;
mod subscriptions;
mod wire;
