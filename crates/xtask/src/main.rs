//! The project's test and benchmark commands.

fn main() {}
