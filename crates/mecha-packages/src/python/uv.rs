//! Finding a uv that is recent enough, or fetching one.

use std::path::Path;

use super::interpreter;
use super::toolchain::{Tool, Toolchain};
use crate::Result;
use crate::context::failure;
use crate::files::{self, to_arg};

/// Older versions of uv cannot be stopped from running their built-in backend, which runs in the
/// downloading process and follows a source's symbolic links.
const MIN_VERSION: [u32; 3] = [0, 13, 15];
/// Where uv's installers put it, which a desktop client's `PATH` lacks.
const USUAL_PATHS: [&str; 2] = [".local/bin/uv", ".cargo/bin/uv"];
const ACTION: &str = "fetching uv";
const PIP_INSTALL: [&str; 6] = [
    "install",
    "--retries=1",
    "--no-compile",
    "--no-input",
    "--no-cache-dir",
    "--disable-pip-version-check",
];

/// Sets the toolchain's uv. Of the user's variables it keeps those that this uv lists as its
/// settings, since any other may be a secret.
pub(super) async fn select(toolchain: &mut Toolchain<'_>) -> Result<()> {
    let mut variables = std::mem::take(&mut toolchain.settings.variables);
    find(toolchain).await?;
    if !variables.is_empty() {
        let step = toolchain.uv.step("asking uv for its settings", &["help", "tool", "run"]);
        let help = toolchain.try_run(step).await?.unwrap_or_default();
        let words = || help.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        variables.retain(|name, _| words().any(|word| word == name));
    }
    toolchain.settings.variables = variables;
    Ok(())
}

async fn find(toolchain: &mut Toolchain<'_>) -> Result<()> {
    let context = toolchain.context;
    let home = context.caller.home.as_ref().filter(|_| !context.is_in_image());
    let usual = USUAL_PATHS.iter().filter_map(|path| Some(home?.join(path)));
    let usual: Vec<_> =
        usual.filter(|path| context.is_trusted(path)).map(|path| to_arg(&path)).collect();
    let mut has_old = false;
    for uv in ["uv".to_owned()].into_iter().chain(usual).map(Tool::named) {
        if let Some(version) = toolchain.try_run(uv.step("looking for uv", &["--version"])).await? {
            (toolchain.uv, has_old) = (uv, true);
            if is_recent(&version) {
                return Ok(());
            }
        }
    }
    let help =
        format!("install uv {} or later", MIN_VERSION.map(|part| part.to_string()).join("."));
    toolchain.uv = fetch(toolchain, has_old).await.map_err(|error| error.with_help(help))?;
    Ok(())
}

fn is_recent(version: &str) -> bool {
    let number = version.split(' ').nth(1).unwrap_or("");
    number.split('.').map_while(|part| part.parse::<u32>().ok()).ge(MIN_VERSION)
}

/// Unpacks uv's wheel with an older uv, or else with pip. Neither may build anything.
async fn fetch(toolchain: &Toolchain<'_>, has_old: bool) -> Result<Tool> {
    let (for_uv, for_pip) = toolchain.settings.for_fetching_uv();
    files::write(&toolchain.home.join("uv.toml"), &for_uv)?;
    files::write(&toolchain.home.join("pip.conf"), &for_pip)?;
    let mut step = if has_old {
        let python = interpreter::installed(toolchain, None).await?;
        let python = python.ok_or_else(|| failure("uv is too old, and there is no Python"))?;
        let args = ["pip", "install", "--link-mode=copy", "--python", &python.path];
        let mut step = toolchain.uv.step(ACTION, &args);
        step.readable.extend(python.needs);
        step
    } else {
        pip(toolchain).await?.step(ACTION, &[&["-I", "-m", "pip"], &PIP_INSTALL[..]].concat())
    };
    let dir = toolchain.new_dir("uv")?;
    let wanted = format!("uv>={}", MIN_VERSION.map(|part| part.to_string()).join("."));
    step.command.extend(
        ["--only-binary=:all:", "--no-deps", "--target", &to_arg(&dir), &wanted].map(String::from),
    );
    step.writable.push(dir.clone());
    toolchain.download(step).await?.into_stdout()?;
    Ok(within(&dir, "bin/uv", Vec::new()))
}

/// A Python that has pip: the one on `PATH`, or a new venv of it.
async fn pip(toolchain: &Toolchain<'_>) -> Result<Tool> {
    let python = Tool::named("python3");
    if toolchain.try_run(python.step(ACTION, &["-I", "-c", "import pip"])).await?.is_some() {
        return Ok(python);
    }
    let venv = toolchain.new_dir("pip")?;
    let mut step = python.step(ACTION, &["-I", "-m", "venv", &to_arg(&venv)]);
    step.writable.push(venv.clone());
    let made = toolchain.try_run(step).await?;
    made.ok_or_else(|| failure("neither uv nor a Python with pip was found"))?;
    let base = interpreter::probe(toolchain, "python3").await?;
    Ok(within(&venv, "bin/python", base.map(|base| base.needs).unwrap_or_default()))
}

fn within(dir: &Path, command: &str, mut needs: Vec<std::path::PathBuf>) -> Tool {
    needs.push(dir.into());
    Tool { path: to_arg(&dir.join(command)), needs }
}

#[test]
fn only_a_recent_uv_is_used() {
    for (version, is_used) in
        [("uv 0.13.15 (x)", true), ("uv 1.0.0", true), ("uv 0.9.30", false), ("uv", false)]
    {
        assert_eq!(is_recent(version), is_used, "{version}");
    }
}
