mod files;
mod lines;

use mecha_state::SandboxError;

use super::line::recognise;
use crate::recipe::Recipe;

/// The line is split at spaces.
fn read(line: &str) -> Result<Option<Recipe>, SandboxError> {
    let words: Vec<String> = line.split(' ').map(String::from).collect();
    recognise(&words[0], &words[1..])
}

#[track_caller]
fn recipe(line: &str) -> Recipe {
    read(line).unwrap_or_else(|error| panic!("{line}: {error}")).expect(line)
}
