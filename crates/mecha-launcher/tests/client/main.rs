//! The client against scripted processes, judged by what those received.
#![cfg(test)]

mod calls;
mod lifetime;
mod limits;
mod listing;
mod scripted;
mod startup;
mod tolerance;
mod wire;
