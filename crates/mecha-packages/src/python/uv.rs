//! Finding a uv that is recent enough, or fetching one.

use std::path::Path;

use mecha_state::SandboxError;

use super::files::{self, word};
use super::interpreter;
use super::toolchain::{Program, Toolchain};
use crate::context::failure;

/// The oldest uv that can be kept from building with its own backend, which it does in process,
/// following a source's links to wherever they lead.
const OLDEST: [u32; 3] = [0, 13, 15];
/// Where uv's installers put it, which a desktop client's `PATH` lacks.
const USUAL_PLACES: [&str; 2] = [".local/bin/uv", ".cargo/bin/uv"];
const WHAT: &str = "fetching uv";

pub(super) async fn find(toolchain: &Toolchain<'_>) -> Result<Program, SandboxError> {
    let home = toolchain.context.caller.home.as_ref().filter(|_| !toolchain.context.is_in_image());
    let usual = USUAL_PLACES.iter().filter_map(|place| Some(home?.join(place)));
    let usual: Vec<_> =
        usual.filter(|path| toolchain.is_trusted(path)).map(|path| word(&path)).collect();
    let mut old = None;
    for uv in ["uv".to_owned()].into_iter().chain(usual).map(Program::named) {
        match toolchain.ask(uv.step("looking for uv", &["--version"])).await? {
            Some(version) if is_recent(&version) => return Ok(uv),
            Some(_) => old = Some(uv),
            None => {}
        }
    }
    let help = format!("install uv {} or later", OLDEST.map(|part| part.to_string()).join("."));
    fetch(toolchain, old).await.map_err(|error| error.with_help(help))
}

fn is_recent(version: &str) -> bool {
    let number = version.split(' ').nth(1).unwrap_or("");
    number.split('.').map_while(|part| part.parse::<u32>().ok()).ge(OLDEST)
}

/// Unpacks uv's wheel with an older uv, or else with pip. Neither may build anything.
async fn fetch(toolchain: &Toolchain<'_>, old: Option<Program>) -> Result<Program, SandboxError> {
    let (for_uv, for_pip) = toolchain.settings.for_fetching_uv();
    files::write(&toolchain.home.join("uv.toml"), &for_uv)?;
    files::write(&toolchain.home.join("pip.conf"), &for_pip)?;
    let mut step = match old {
        Some(uv) => {
            let python = interpreter::installed(toolchain, &uv, None).await?;
            let python = python.ok_or_else(|| failure("uv is too old, and there is no Python"))?;
            let mut step =
                uv.step(WHAT, &["pip", "install", "--link-mode=copy", "--python", &python.path]);
            step.readable.extend(python.needs);
            step
        }
        None => pip(toolchain).await?.step(
            WHAT,
            &[
                "-I",
                "-m",
                "pip",
                "install",
                "--retries=1",
                "--no-compile",
                "--no-input",
                "--no-cache-dir",
                "--disable-pip-version-check",
            ],
        ),
    };
    let dir = toolchain.fresh("uv")?;
    let wanted = format!("uv>={}", OLDEST.map(|part| part.to_string()).join("."));
    step.command.extend(
        ["--only-binary=:all:", "--no-deps", "--target", &word(&dir), &wanted].map(String::from),
    );
    step.writable.push(dir.clone());
    toolchain.download(step).await?.ok()?;
    Ok(within(&dir, "bin/uv", Vec::new()))
}

/// A Python that has pip: the one on `PATH`, or a new venv of it.
async fn pip(toolchain: &Toolchain<'_>) -> Result<Program, SandboxError> {
    let python = Program::named("python3");
    if toolchain.ask(python.step(WHAT, &["-I", "-c", "import pip"])).await?.is_some() {
        return Ok(python);
    }
    let venv = toolchain.fresh("pip")?;
    let mut step = python.step(WHAT, &["-I", "-m", "venv", &word(&venv)]);
    step.writable.push(venv.clone());
    toolchain
        .ask(step)
        .await?
        .ok_or_else(|| failure("neither uv nor a Python with pip was found"))?;
    let base = interpreter::probe(toolchain, "python3").await?;
    Ok(within(&venv, "bin/python", base.map(|base| base.needs).unwrap_or_default()))
}

fn within(dir: &Path, command: &str, mut needs: Vec<std::path::PathBuf>) -> Program {
    needs.push(dir.into());
    Program { path: word(&dir.join(command)), needs }
}

#[test]
fn only_a_recent_uv_is_used() {
    for (version, is_used) in
        [("uv 0.13.15 (x)", true), ("uv 1.0.0", true), ("uv 0.9.30", false), ("uv", false)]
    {
        assert_eq!(is_recent(version), is_used, "{version}");
    }
}
