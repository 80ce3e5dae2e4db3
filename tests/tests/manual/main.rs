//! The manual is true: its examples run, load or parse, and its links lead somewhere. Also what
//! it promises of the program as a whole: `doctor`, help, completions, logs and directories.
#![cfg(test)]

mod audit;
mod conventions;
mod doctor;
mod examples;
mod generated;
mod links;
mod pages;
