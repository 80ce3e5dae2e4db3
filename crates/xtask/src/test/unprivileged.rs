//! Running the end-to-end tests again as an ordinary user, when root started them.
//!
//! The checkout may be closed to other users, so the binaries are copied out of it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cargo::{self, Artifact};
use crate::{Result, engine, registries};

/// No account has it. `nobody` would not do: in a user namespace every unmapped owner has that id.
pub(crate) const ID: u32 = 61_000;

const INHERITED: &[&str] =
    &["LANG", "RUST_BACKTRACE", "RUST_TEST_THREADS", super::REQUIRE, engine::HOST, engine::IMAGE];

#[derive(Default)]
pub(super) struct Outcome {
    /// What the tests printed.
    pub(super) output: String,
    pub(super) failed: Vec<String>,
    pub(super) skipped: Vec<String>,
}

pub(super) fn run(
    artifacts: &[Artifact],
    mecha_run: &Path,
    peers: &Path,
    args: &[String],
) -> Result<Outcome> {
    // The stage stays root's, so the tests cannot swap what is read back from it.
    let stage = tempfile::Builder::new().prefix("mecha-stage-").tempdir_in("/tmp")?;
    fs::set_permissions(stage.path(), Permissions::from_mode(0o755))?;
    let [home, log] = ["home", "skipped"].map(|name| stage.path().join(name));
    fs::create_dir(&home)?;
    fs::write(&log, "")?;
    for path in [&home, &log] {
        chown(path, Some(ID), Some(ID)).map_err(|e| format!("cannot act as user {ID}: {e}"))?;
    }
    let mecha_run = copy_into(stage.path(), mecha_run)?;

    let mut outcome = Outcome::default();
    let end_to_end = cargo::root().join("tests");
    let (tests, programs): (Vec<_>, Vec<_>) = artifacts
        .iter()
        .filter(|built| built.package == end_to_end && !super::ONLY_AS_ROOT.contains(&&*built.name))
        .partition(|built| built.is_test);
    for program in programs {
        copy_into(stage.path(), &program.path)?;
    }
    for test in tests {
        let mut command = Command::new(copy_into(stage.path(), &test.path)?);
        command.args(args).uid(ID).gid(ID).current_dir(&home).env_clear();
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs(registries::variables());
        command.env("HOME", &home).env("PATH", std::env::join_paths(open_part_of_path())?);
        command.env("MECHA_TEST_BIN", &mecha_run).env("MECHA_TEST_PEERS", peers);
        let ended = command.env("MECHA_TEST_SKIP_LOG", &log).output()?;
        let printed = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
        outcome.output += &format!("     Running {} as user {ID}\n{printed}", test.name);
        if !ended.status.success() {
            outcome.failed.push(test.name.clone());
        }
    }
    outcome.skipped = fs::read_to_string(&log)?.lines().map(str::to_owned).collect();
    Ok(outcome)
}

pub(crate) fn copy_into(stage: &Path, program: &Path) -> Result<PathBuf> {
    let copy = stage.join(program.file_name().ok_or("a program without a name")?);
    fs::copy(program, &copy)?;
    fs::set_permissions(&copy, Permissions::from_mode(0o755))?;
    Ok(copy)
}

/// The directories of `PATH` that every user can enter.
pub(crate) fn open_part_of_path() -> Vec<PathBuf> {
    let is_open = |dir: &Path| dir.metadata().is_ok_and(|m| m.permissions().mode() & 0o001 != 0);
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).filter(|dir| dir.ancestors().all(is_open)).collect()
}
