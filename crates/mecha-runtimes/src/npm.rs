//! `node_modules` trees, and the package that an entry point belongs to.

use std::path::{Path, PathBuf};

use mecha_state::SandboxError;

use crate::interpreter::{Code, Language};
use crate::read;
use crate::trace::{Decision, Resolved, Trace};

const MODULES: &str = "node_modules";
const MAX_DEPENDENCIES: usize = 256;

/// Mounts the whole tree that an installed file lies in, since its dependencies are hoisted.
/// Returns whether it lies in one.
pub(super) fn mount_tree_around(trace: &mut Trace<'_>, real: &Path) -> bool {
    // pnpm keeps its global packages in a `.pnpm` that is beside `node_modules`, not in it.
    let trees = real.ancestors().filter(|dir| matches!(read::name(dir), MODULES | ".pnpm"));
    let Some(tree) = trees.last() else { return false };
    if let Some((_, package)) = package_of(real) {
        trace.hide_credentials_in(package);
    }
    trace.mount(tree, "the packages that the command was installed with")
}

/// Mounts what Node would look for above `dir`, stopping at the home or another shared directory.
pub(super) fn mount_modules_above(trace: &mut Trace<'_>, dir: &Path) {
    for above in dir.ancestors() {
        if trace.skips_detection(above) {
            continue;
        }
        if above != dir && trace.is_shared(above) {
            break;
        }
        trace.mount_entry(&above.join(MODULES), "the packages that the script can import");
        // The nearest one says whether `.js` files are ES modules.
        trace.mount_entry(&above.join("package.json"), "the script's manifest");
    }
}

/// A workspace can be one package of a larger repository, with its dependencies hoisted above it.
/// Only the workspace's position counts here, and no server can change that.
pub(super) fn mount_enclosing_modules(
    trace: &mut Trace<'_>,
    path: &Path,
    language: Option<Language>,
) {
    let is_node = language == Some(Language::JavaScript) || path.iter().any(|part| part == MODULES);
    let query = trace.query;
    let area = query.tainted.0.iter().find(|area| is_node && path.starts_with(area));
    if let Some(area) = area.filter(|area| query.cwd.starts_with(area))
        && trace.first_visit("enclosing", area)
    {
        mount_modules_above(trace, area);
    }
}

/// Mounts the packages that a checkout depends on through links, as in a monorepo.
pub(super) fn follow_linked_dependencies(trace: &mut Trace<'_>, entry: &Resolved) {
    if entry.real.iter().any(|part| part == MODULES) {
        return;
    }
    let Some((manifest, package)) = package_of(&entry.real) else { return };
    if !trace.first_visit("dependencies", package) || trace.is_shared(package) {
        return;
    }
    let names = manifest["dependencies"].as_object().into_iter().flat_map(|all| all.keys());
    let trees: Vec<PathBuf> = package.ancestors().map(|dir| dir.join(MODULES)).collect();
    let is_visible = |tree: &&PathBuf| trace.is_visible(tree);
    let trees: Vec<&PathBuf> =
        trees.iter().filter(is_visible).filter(|tree| tree.is_dir()).collect();
    for name in names.filter(|name| is_package_name(name)).take(MAX_DEPENDENCIES) {
        let mut paths = trees.iter().map(|tree| tree.join(name));
        let Some(path) = paths.find(|path| path.symlink_metadata().is_ok()) else { continue };
        if !path.is_symlink() {
            continue;
        }
        let Some(linked) = trace.resolve(&entry.origin.chose(path)) else { continue };
        match trace.decide(&linked) {
            Decision::Denied => continue,
            Decision::Mount if !mount_tree_around(trace, &linked.real) => {
                trace.mount(&linked.real, "a linked package that the script depends on");
                mount_modules_above(trace, &linked.real);
            }
            Decision::Mount | Decision::FileOnly | Decision::AlreadyVisible => {}
        }
        follow_linked_dependencies(trace, &linked);
    }
}

/// Records the package of the entry point. The plan may give that package's data to the server, so
/// a path that a server chose counts only for a package in a tainted area.
pub(super) fn name_package(trace: &mut Trace<'_>, entry: &Resolved) {
    let Some((manifest, dir)) = package_of(&entry.real) else { return };
    let is_own = !entry.origin.is_planted() || trace.query.tainted.contains(dir);
    if let Some(name) = manifest["name"].as_str().filter(|name| is_package_name(name))
        && is_own
        && !trace.is_shared(dir)
    {
        trace.found.package = Some((name.to_owned(), dir.to_owned()));
    }
}

/// Node resolves the packages in `-r`, `--import` and `-e` from the working directory, where a
/// `package.json` with `exports` and an installed package's name is taken in place of that package.
pub(super) fn refuse_self_reference(cwd: &Path, args: &[String]) -> Result<(), SandboxError> {
    let code = Language::JavaScript.code(args);
    let script = code.iter().find(|code| matches!(code, Code::Script(_)));
    let is_script = |arg: &String| script == Some(&Code::Script(arg));
    let options: Vec<&String> = args.iter().take_while(|arg| !is_script(arg)).collect();
    let manifest_in = |dir: &Path| read::json(&dir.join("package.json").canonicalize().ok()?);
    let mut dirs = cwd.ancestors().filter(|_| !options.is_empty());
    let Some((dir, manifest)) = dirs.find_map(|dir| Some((dir, manifest_in(dir)?))) else {
        return Ok(());
    };
    let Some(name) = manifest["name"].as_str().filter(|_| !manifest["exports"].is_null()) else {
        return Ok(());
    };
    let is_loaded = options.iter().flat_map(|arg| arg.split(['=', '"', '\'', '`'])).any(|word| {
        word.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    });
    let installed = cwd.ancestors().find_map(|at| at.join(MODULES).join(name).canonicalize().ok());
    match installed.filter(|installed| is_loaded && installed != dir) {
        None => Ok(()),
        Some(installed) => Err(SandboxError::policy(format!(
            "the package.json in {dir:?} calls itself {name:?}, so Node would load that in place of {installed:?}"
        ))
        .with_help("a server may have written it; correct its name, or load the file that you mean by its path")),
    }
}

/// The nearest manifest that has a name, and its directory.
fn package_of(real: &Path) -> Option<(serde_json::Value, &Path)> {
    real.ancestors().take_while(|dir| read::name(dir) != MODULES).find_map(|dir| {
        let manifest = read::json(&dir.join("package.json"))?;
        manifest["name"].is_string().then_some((manifest, dir))
    })
}

/// Whether this is `name` or `@scope/name`, which is safe as a relative path.
pub(super) fn is_package_name(name: &str) -> bool {
    let is_part = |part: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.~".contains(c);
        !part.is_empty() && !part.starts_with('.') && part.chars().all(is_plain)
    };
    match name.strip_prefix('@').and_then(|scoped| scoped.split_once('/')) {
        Some((scope, name)) => is_part(scope) && is_part(name),
        None => is_part(name),
    }
}
