//! Resolving with releases that are old enough.
//!
//! uv's `--exclude-newer` does that, but it also excludes a file without a date, knows no exempt
//! version, and would replace the user's own setting. In those cases each package that comes out
//! too new is limited by itself.
//!
//! To find those, uv first resolves without the age. A release that is too new and has only a
//! source may then be built, confined, to learn what it requires.

use std::collections::BTreeSet;

use toml::{Table, Value};

use super::resolver::Resolver;
use super::spec::{self, Spec};
use crate::Result;
use crate::context::TOO_NEW_HELP;

/// What uv says of a file that it excludes for having no date.
const UNDATED: &str = "is missing an upload date";

/// What `uv pip compile` prints for `specs`, with hashes.
pub(super) async fn compile(
    resolver: &mut Resolver<'_>,
    specs: &[Spec],
    flags: &[&str],
) -> Result<String> {
    let toolchain = resolver.toolchain();
    let hashed = [flags, &["--generate-hashes"]].concat();
    let Some(cutoff) = &toolchain.context.cutoff else {
        return Ok(resolver.compile(specs, &hashed, &[]).await?.stdout);
    };
    if toolchain.settings.text("exclude-newer").is_none() {
        match resolver.compile(specs, &hashed, &[format!("--exclude-newer={cutoff}")]).await {
            Ok(output) if !output.diagnostics.contains(UNDATED) => return Ok(output.stdout),
            Ok(_) => {}
            Err(error) if error.cause().contains(UNDATED) => {}
            Err(error) if !error.cause().contains("exclude-newer") => return Err(error),
            Err(_) if specs.iter().any(|spec| spec.exact_version().is_some()) => {}
            Err(error) => return Err(error.with_help(TOO_NEW_HELP)),
        }
    }
    let limits = limits(resolver, specs, flags, cutoff).await?;
    Ok(resolver.compile(specs, &hashed, &limits).await?.stdout)
}

/// A flag for each package that would be too new. One that an exact version cannot do without at
/// that age gets none.
async fn limits(
    resolver: &mut Resolver<'_>,
    specs: &[Spec],
    flags: &[&str],
    cutoff: &str,
) -> Result<Vec<String>> {
    let (toolchain, flags) = (resolver.toolchain(), [flags, &["--format=pylock.toml"]].concat());
    let name = |spec: &Spec| spec.name.as_deref().map(spec::normalise);
    let exact = specs.iter().filter(|spec| spec.exact_version().is_some());
    let mut settled: BTreeSet<_> = exact.filter_map(name).collect();
    let has_exact = !settled.is_empty();
    settled.extend(toolchain.settings.with_own_cutoff());

    let mut limits = Vec::new();
    let mut dates = latest_uploads(&resolver.compile(specs, &flags, &limits).await?.stdout);
    loop {
        let is_due = |(name, date): &&(String, Option<String>)| {
            date.as_deref() > Some(cutoff) && !settled.contains(name)
        };
        let Some((package, _)) = dates.iter().find(is_due).cloned() else { break };
        let is_named = specs.iter().any(|spec| name(spec).as_ref() == Some(&package));
        limits.push(format!("--exclude-newer-package={package}={cutoff}"));
        match resolver.compile(specs, &flags, &limits).await {
            Ok(output) => dates = latest_uploads(&output.stdout),
            Err(error) if !error.cause().contains("No solution") => return Err(error),
            Err(_) if has_exact && !is_named => _ = limits.pop(),
            Err(error) => return Err(error.with_help(TOO_NEW_HELP)),
        }
        settled.insert(package);
    }
    if dates.iter().any(|(_, date)| date.is_none()) {
        toolchain.context.note_undated();
    }
    Ok(limits)
}

/// Each package from an index in a `pylock.toml`, and when its last file was uploaded. uv gives
/// those times in UTC, so their text sorts as they do.
fn latest_uploads(pylock: &str) -> Vec<(String, Option<String>)> {
    let items =
        |value: Option<&Value>| value.and_then(Value::as_array).cloned().unwrap_or_default();
    let latest = |package: &Value| {
        let mut files = items(package.get("wheels"));
        files.extend(package.get("sdist").cloned());
        let date = |file: &Value| Some(file.get("upload-time")?.as_datetime()?.to_string());
        let name = package.get("name")?.as_str().filter(|_| !files.is_empty())?;
        Some((spec::normalise(name), files.iter().filter_map(date).max()))
    };
    items(pylock.parse::<Table>().unwrap_or_default().get("packages"))
        .iter()
        .filter_map(latest)
        .collect()
}
