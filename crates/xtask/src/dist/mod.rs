//! `cargo xtask dist`: a release archive that unpacks into a prefix, and its checksum.

mod notices;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::cross::{self, host};
use crate::{Result, cargo, process};

/// What the program prints about itself, and where that goes.
const PRINTED: &[(&[&str], &str)] = &[
    (&["man"], "share/man/man1/mecha-run.1"),
    (&["completions", "bash"], "share/bash-completion/completions/mecha-run"),
    (&["completions", "zsh"], "share/zsh/site-functions/_mecha-run"),
    (&["completions", "fish"], "share/fish/vendor_completions.d/mecha-run.fish"),
    (&["schema"], "share/mecha-run/mecha.schema.json"),
];

const DOC: &str = "share/doc/mecha-run";
const PROGRAM: &str = "bin/mecha-run";

/// Each file's path in the archive, and its content.
type Files = Vec<(String, Vec<u8>)>;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Pack this mecha-run, and build nothing
    #[arg(long, value_parser = crate::absolute)]
    bin: Option<PathBuf>,
    /// Where to put the archive [default: target/dist]
    #[arg(long, value_parser = crate::absolute)]
    output: Option<PathBuf>,
}

pub(crate) fn run(Options { bin, output }: Options) -> Result<()> {
    let program = match bin {
        Some(program) => program,
        None => cross::mecha_run(&host()?, "release")?,
    };
    let metadata = cargo::metadata(&["--filter-platform", &host()?])?;
    let target = metadata["target_directory"].as_str().ok_or("Cargo names no target directory")?;
    let output = output.unwrap_or_else(|| Path::new(target).join("dist"));

    let mut files = gather(&program)?;
    files.push((format!("{DOC}/THIRD-PARTY"), notices::of(&metadata)?.into()));
    let version = process::output(Command::new(&program).arg("--version"))?;
    let name = format!("{}-{}", version.trim().replace(' ', "-"), host()?);
    println!("{}", pack(&files, &name, &output)?.display());
    Ok(())
}

fn gather(program: &Path) -> Result<Files> {
    let read = |path: &Path| {
        fs::read(cargo::root().join(path))
            .map_err(|e| format!("cannot read {}: {e}", path.display()))
    };
    let profile = read("crates/mecha-run/apparmor/mecha-run".as_ref())?;
    let mut files = vec![
        (PROGRAM.into(), read(program)?),
        ("share/mecha-run/apparmor/mecha-run".into(), profile),
    ];
    for (args, path) in PRINTED {
        files.push((path.to_string(), process::output(Command::new(program).args(*args))?.into()));
    }
    let mut documents = Vec::from(
        ["README.md", "SECURITY.md", "CHANGELOG.md", "LICENSE-MIT", "LICENSE-APACHE"]
            .map(PathBuf::from),
    );
    for page in fs::read_dir(cargo::root().join("docs"))? {
        let page = Path::new("docs").join(page?.file_name());
        documents.extend(page.extension().is_some_and(|end| end == "md").then_some(page));
    }
    for path in documents {
        files.push((format!("{DOC}/{}", path.display()), read(&path)?));
    }
    Ok(files)
}

/// Only files are listed, so that unpacking into a prefix leaves its directories' modes alone.
fn pack(files: &Files, name: &str, output: &Path) -> Result<PathBuf> {
    let (stage, mut members) = (tempfile::tempdir()?, Vec::new());
    for (path, content) in files {
        let member = Path::new(name).join(path);
        let staged = stage.path().join(&member);
        staged.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&staged, content)?;
        let mode = if path == PROGRAM { 0o755 } else { 0o644 };
        fs::set_permissions(&staged, Permissions::from_mode(mode))?;
        members.push(member);
    }
    members.sort();

    fs::create_dir_all(output)?;
    let file_name = format!("{name}.tar.gz");
    let archive = output.join(&file_name);
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--numeric-owner", "-czf"]).arg(&archive).args(members);
    process::run(tar.current_dir(stage.path()))?;

    let digest = Sha256::digest(fs::read(&archive)?);
    let digest = hex::encode(digest);
    fs::write(output.join(format!("{file_name}.sha256")), format!("{digest}  {file_name}\n"))?;
    Ok(archive)
}
