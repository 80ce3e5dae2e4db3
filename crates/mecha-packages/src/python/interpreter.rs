//! Choosing the Python to install for, as uv would.

use std::path::{Path, PathBuf};

use super::settings::{absolute, uv_data};
use super::toolchain::{Tool, Toolchain};
use crate::Result;
use crate::context::{Step, failure};
use crate::files::{self, to_arg};

const ACTION: &str = "looking for Python";
const PROBE: &str =
    "import os, sys; print(os.path.realpath(getattr(sys, '_base_executable', sys.executable)))";
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// An interpreter that fits `request`: one that is installed, or else one that uv downloads.
pub(super) async fn choose(toolchain: &Toolchain<'_>, request: Option<&str>) -> Result<Tool> {
    let missing = || {
        let version = request.filter(|request| !request.contains('/')).unwrap_or("at that path");
        failure(format!("no Python {} was found", request.map_or("3", |_| version))).with_help(
            "install it, with `uv python install` for one, or choose another with --python",
        )
    };
    if let Some(path) = request.filter(|request| request.contains('/')) {
        let path =
            if Path::new(path).is_dir() { format!("{path}/bin/python3") } else { path.into() };
        let (context, dir) = (toolchain.context, Path::new(&path).parent());
        if !context.trusted_path().split(':').any(|on_path| dir == Some(Path::new(on_path))) {
            context.check_foreign_code("a Python that is not on PATH")?;
        }
        return probe(toolchain, &path).await?.ok_or_else(missing);
    }
    if let Some(python) = installed(toolchain, request).await? {
        return Ok(python);
    }
    let downloads = toolchain.settings.text("python-downloads");
    let is_disabled =
        downloads.is_some_and(|when| !matches!(when, "automatic" | "auto" | "true" | "1"));
    if is_disabled || toolchain.settings.text("python-preference") == Some("only-system") {
        return Err(missing());
    }
    // It goes beside the package, because the server needs it for as long as that.
    let dir = toolchain.context.make_dir(&toolchain.context.dir.join("python"))?;
    files::write(&toolchain.home.join("uv.toml"), toolchain.settings.for_uv(Vec::new()))?;
    let args = ["install", "--no-bin", "--install-dir", &to_arg(&dir)];
    let mut step = uv_python(&toolchain.uv, "downloading Python", &args, request);
    step.writable.push(dir.clone());
    toolchain
        .download(step)
        .await?
        .into_stdout()
        .map_err(|error| missing().after(error.cause()))?;
    let found = search(toolchain, request, Some(dir.clone()), &[]).await?;
    let real = found.and_then(|path| Path::new(&path).canonicalize().ok()).ok_or_else(missing)?;
    Ok(Tool { path: to_arg(&real), needs: vec![dir] })
}

/// The Python of the user's settings if it is in `range`, and otherwise another that is.
pub(super) async fn choose_within(toolchain: &Toolchain<'_>, range: Option<&str>) -> Result<Tool> {
    let usual = toolchain.settings.text("python");
    if let Some((range, usual)) = range.zip(usual.filter(|it| super::spec::is_version(it)))
        && let Some(python) = installed(toolchain, Some(&format!("{range},=={usual}.*"))).await?
    {
        return Ok(python);
    }
    choose(toolchain, range.or(usual)).await
}

/// One that uv manages for the user, or one on `PATH`.
pub(super) async fn installed(
    toolchain: &Toolchain<'_>,
    request: Option<&str>,
) -> Result<Option<Tool>> {
    let context = toolchain.context;
    if context.is_in_image() {
        return Ok(search(toolchain, request, None, &[]).await?.map(Tool::named));
    }
    // Only a step's own command is resolved through shims and links, so each one prints its path.
    let versioned = request.map(|request| {
        request.trim_start_matches("python").split('.').take(2).collect::<Vec<_>>().join(".")
    });
    let versioned =
        versioned.filter(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'));
    let mut on_path = Vec::new();
    let versioned = versioned.map(|version| format!("python{version}"));
    for name in ["python3".to_owned()].into_iter().chain(versioned) {
        on_path.extend(probe(toolchain, &name).await?);
    }
    let managed = absolute(context.env, "UV_PYTHON_INSTALL_DIR")
        .or_else(|| Some(uv_data(context.env, context.caller)?.join("python")));
    let managed = managed.filter(|dir| context.is_trusted(dir));
    let found = search(toolchain, request, managed, &on_path).await?;
    Ok(found.and_then(|path| on_host(toolchain, &path)))
}

/// The interpreter behind a command, outside any venv.
pub(super) async fn probe(toolchain: &Toolchain<'_>, command: &str) -> Result<Option<Tool>> {
    let path =
        toolchain.try_run(Tool::named(command).step(ACTION, &["-I", "-S", "-c", PROBE])).await?;
    Ok(match toolchain.context.is_in_image() {
        true => path.map(Tool::named),
        false => path.and_then(|path| on_host(toolchain, &path)),
    })
}

/// The step `uv python ARGS -- REQUEST`. With no request, any Python 3 will do.
fn uv_python(uv: &Tool, action: &'static str, args: &[&str], request: Option<&str>) -> Step {
    uv.step(action, &[&["python"], args, &["--", request.unwrap_or("3")]].concat())
}

async fn search(
    toolchain: &Toolchain<'_>,
    request: Option<&str>,
    managed: Option<PathBuf>,
    on_path: &[Tool],
) -> Result<Option<String>> {
    let args = ["find", "--system", "--no-config", "--no-cache", "--no-python-downloads"];
    let mut step = uv_python(&toolchain.uv, ACTION, &args, request);
    if let Some(preference) = toolchain.settings.text("python-preference") {
        step.env.insert("UV_PYTHON_PREFERENCE".into(), preference.into());
    }
    if let Some(dir) = managed {
        step.env.insert("UV_PYTHON_INSTALL_DIR".into(), to_arg(&dir));
        step.readable.push(dir);
    }
    if !on_path.is_empty() {
        // uv looks for `python3` before `python3.N`, so each gets that name in a directory of its own.
        let mut path = String::new();
        for python in on_path {
            let dir = toolchain.new_dir("path")?;
            std::os::unix::fs::symlink(&python.path, dir.join("python3"))
                .map_err(|error| files::write_error(&dir, &error))?;
            path.extend([to_arg(&dir).as_str(), ":"]);
            step.readable.extend(python.needs.iter().cloned().chain([dir]));
        }
        step.env.insert("UV_PYTHON_SEARCH_PATH".into(), path + SYSTEM_PATH);
    }
    toolchain.try_run(step).await
}

/// Its prefix may hold other things too, as `~/.local` does, so steps see only parts of it.
fn on_host(toolchain: &Toolchain<'_>, path: &str) -> Option<Tool> {
    let real =
        Path::new(path).canonicalize().ok().filter(|real| toolchain.context.is_trusted(real))?;
    let prefix = real.parent()?.parent()?;
    let parts =
        ["lib", "lib64", "include", "bin/python3", "bin/python"].map(|part| prefix.join(part));
    let needs = [real.clone()].into_iter().chain(parts);
    let needs = needs.filter(|part| {
        !part.starts_with("/usr") && !part.is_symlink() && toolchain.context.is_trusted(part)
    });
    Some(Tool { path: to_arg(&real), needs: needs.collect() })
}

/// The Python that a failed resolution says a package needs, as a request.
pub(super) fn needed(error: &str) -> Option<String> {
    let error = error.split_whitespace().collect::<Vec<_>>().join(" ");
    let (_, rest) =
        error.split_once("does not satisfy Python").or(error.split_once("requires Python "))?;
    let range = rest.split(' ').next()?.trim_end_matches([',', '.']);
    let is_range = range.starts_with(['>', '='])
        && range.chars().all(|c| c.is_ascii_digit() || "<>=!.,*".contains(c));
    is_range.then(|| range.to_owned())
}
