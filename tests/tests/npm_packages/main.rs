//! `npx` lines are fetched once, without running a package's code near a credential.
#![cfg(test)]

mod compile_cache;
mod docker;
mod git;
mod lines;
mod listener;
mod published;
mod scripts;
mod settings;
mod store;
mod trust;
mod world;
mod wrappers;
