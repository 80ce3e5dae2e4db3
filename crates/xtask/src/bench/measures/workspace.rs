//! A launch in a large workspace, beside one in an empty repository.

use std::fs;
use std::path::Path;

use super::first_reply::{contender, table};
use crate::bench::fixture::Fixture;
use crate::bench::summary::{Row, Target};
use crate::{Result, process};

const EMPTY: &str = "an empty workspace";
const LARGE: &str = "a large one";

pub(super) fn take(fixture: &Fixture, runs: usize) -> Result<Vec<Row>> {
    let [empty, large] = ["empty", "large"].map(|name| fixture.workspace.with_file_name(name));
    repository(fixture, &empty, 0)?;
    repository(fixture, &large, 0)?;
    (0..200).try_for_each(|number| repository(fixture, &large.join(number.to_string()), 500))?;

    let compare = |title, before_server: &[&str], target| {
        let contenders = [(EMPTY, &empty), (LARGE, &large)].map(|(name, workspace)| {
            let mut command = fixture.command(&fixture.mecha_run);
            command.current_dir(workspace).arg("--ro").arg(&fixture.server);
            command.arg("--").args(before_server).arg(&fixture.server);
            contender(name, command)
        });
        table(title, contenders.into(), runs).map(|table| table.compare(LARGE, EMPTY, target))
    };
    // The supervisor looks for protected links once, when a server first uses a grant.
    let reads = ["sh", "-c", ": < README && exec \"$0\""];
    Ok(vec![
        compare("a launch in 100,000 files and 200 repositories", &[], Target::AtMost(1.2))?,
        compare("the same, if the server first opens a file there", &reads, Target::None)?,
    ])
}

/// Makes a repository with a `README`, and so many further files in ten directories.
fn repository(fixture: &Fixture, top: &Path, files: usize) -> Result<()> {
    process::run(
        fixture.command("git").args(["init", "--quiet", "--initial-branch=main"]).arg(top),
    )?;
    for number in 0..files {
        let dir = top.join((number % 10).to_string());
        fs::create_dir_all(&dir)?;
        fs::write(dir.join(format!("{number}.txt")), "")?;
    }
    Ok(fs::write(top.join("README"), "")?)
}
