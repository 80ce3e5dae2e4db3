//! Published servers do real work confined, with no flag but the command.
#![cfg(test)]

mod examples;
mod npm;
mod pypi;
mod site;
mod uv_run;
