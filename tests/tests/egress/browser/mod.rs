//! `--browser`. A real browser runs only in the lab's network.

mod finding;
mod nested;
mod real;
