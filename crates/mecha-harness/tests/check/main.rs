//! The checker as a library. Each test is quick, since `cargo mutants` runs them all for each mutant.
#![allow(clippy::unwrap_used, clippy::panic, reason = "this is how a test fails")]

mod credentials;
mod guard;
mod local;
mod mock;
mod reaching;
mod surface;

use mecha_harness::check::{Code, Verdict};

/// The verdict has this code, and its line has all of these words.
#[track_caller]
fn assert_verdict(verdict: &Verdict, code: Code, words: &[&str]) {
    let line = verdict.to_string();
    let says = words.iter().all(|words| line.contains(words));
    assert!(verdict.code() == code && says, "not {code:?} with {words:?}: {verdict:#?}");
    assert_eq!(verdict.passed(), code == Code::Ok);
}

fn names(names: &str) -> Vec<String> {
    names.split_whitespace().map(String::from).collect()
}
