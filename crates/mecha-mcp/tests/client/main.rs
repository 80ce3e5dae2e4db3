//! The client against a scripted child process, judged by what that process received.
#![cfg(test)]

mod calls;
mod lifetime;
mod limits;
mod listing;
mod scripted;
mod startup;
mod wire;
