//! `cargo xtask dist`: builds the program for each platform, and gathers the files that go with it.
//! `packaging/pack.py` makes the packages of those, and `tests/install` tests them.

mod notices;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::test::{peers, unprivileged};
use crate::{Result, cargo, cross, isolated, process, registries};

/// Static, so that one program runs on every distribution.
const TARGETS: [&str; 2] = ["x86_64-unknown-linux-musl", "aarch64-unknown-linux-musl"];

/// What the program prints about itself, and where that goes under `share`.
const PRINTED: &[(&[&str], &str)] = &[
    (&["man"], "man/man1/mecha-run.1"),
    (&["completions", "bash"], "bash-completion/completions/mecha-run"),
    (&["completions", "zsh"], "zsh/site-functions/_mecha-run"),
    (&["completions", "fish"], "fish/vendor_completions.d/mecha-run.fish"),
    (&["schema"], "mecha-run/mecha.schema.json"),
];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Build for this target alone [default: both]
    #[arg(long, value_parser = TARGETS)]
    target: Vec<String>,
    /// Pack this mecha-run, and build nothing; give one for each platform
    #[arg(long, value_parser = crate::absolute, conflicts_with = "target")]
    bin: Vec<PathBuf>,
    /// Where to put the packages [default: target/dist]
    #[arg(long, value_parser = crate::absolute)]
    output: Option<PathBuf>,
    /// Then install this machine's packages, and run them and the example agents
    #[arg(long)]
    test: bool,
    /// Then install each in a clean Debian, and run the README's first example; needs root
    #[arg(long)]
    test_debian: bool,
    /// The same for `cargo install --git`, which compiles the last commit
    #[arg(long)]
    test_cargo_install: bool,
}

pub(crate) fn run(options: Options) -> Result<()> {
    let mut programs = options.bin;
    if programs.is_empty() {
        let wanted =
            |it: &&str| options.target.is_empty() || options.target.contains(&(*it).into());
        let build = |target| cross::mecha_run(target, "release");
        programs = TARGETS.into_iter().filter(wanted).map(build).collect::<Result<_>>()?;
    }
    // Another platform's program cannot print its own man page here.
    let runs = |program: &&PathBuf| process::succeeds(Command::new(program).arg("--version"));
    let build = || cross::mecha_run(&cross::host()?, "dev");
    let local = programs.iter().find(runs).cloned().map_or_else(build, Ok)?;

    let metadata = cargo::metadata(&["--locked", "--filter-platform", TARGETS[0]])?;
    let target = metadata["target_directory"].as_str().ok_or("Cargo names no target directory")?;
    let output = options.output.unwrap_or_else(|| Path::new(target).join("dist"));
    let share = tempfile::tempdir()?;
    for (args, path) in PRINTED {
        write(&share.path().join(path), &process::output(Command::new(&local).args(*args))?)?;
    }
    write(&share.path().join("doc/mecha-run/THIRD-PARTY"), &notices::of(&metadata)?)?;
    let version = process::output(Command::new(&local).arg("--version"))?;
    let version = version.trim().trim_start_matches("mecha-run ");
    let packed = process::output(
        python("packaging/pack.py").arg(version).arg(&output).arg(share.path()).args(&programs),
    )?;
    print!("{packed}");

    let packages: Vec<_> = packed.lines().collect();
    if options.test {
        test(&local, &packages)?;
    }
    if options.test_debian {
        process::run(python("tests/install/debian.py").arg("packages").args(&packages))?;
    }
    if options.test_cargo_install {
        process::run(python("tests/install/debian.py").arg("cargo"))?;
    }
    Ok(())
}

/// Fetches the examples' server, and then runs `tests/install/check.py` with no network.
fn test(mecha_run: &Path, packages: &[&str]) -> Result<()> {
    let peers = peers::directory(isolated::is_root(), mecha_run);
    peers::fetch_for_packages(&peers)?;
    let stage = isolated::stage(mecha_run, "install")?;
    let staged = stage.path().join(mecha_run.file_name().unwrap_or_default());
    fs::rename(staged, stage.path().join("mecha-run"))?;
    let others = ["examples/agent.py", "examples/agent.mts", "tests/tests/protect/server.py"];
    for file in packages.iter().chain(&others) {
        unprivileged::copy_into(stage.path(), &cargo::root().join(file))?;
    }
    let home = isolated::writable(stage.path().join("home"))?;
    let mut fetch = isolated::without_privileges(&[])?;
    fetch.envs(registries::variables());
    for (mut command, phase) in [(fetch, "fetch"), (isolated::command("", &[])?, "check")] {
        command.current_dir(&home).env("HOME", &home);
        process::run(command.args(["/usr/bin/python3", "-B", "../check.py", phase]).arg(&peers))?;
    }
    Ok(())
}

fn python(script: &str) -> Command {
    let mut python = Command::new("python3");
    python.arg("-B").arg(cargo::root().join(script));
    python
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
