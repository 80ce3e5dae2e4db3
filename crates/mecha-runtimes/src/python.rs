//! Where a Python interpreter imports from: its venv, its base, the user's site, editable installs.

use std::path::{Component, Path, PathBuf};

use crate::trace::{Candidate, Decision, Origin, Resolved, Trace, is_system};
use crate::{imports, prefix, read};

/// The reason of the mount, and of the variable that points Python to it.
pub(super) const USER_SITE: &str = "the packages installed with pip --user";

const MAX_PATH_FILES: usize = 128;

/// Which of a site's editable installs to mount.
#[derive(Clone, Copy)]
enum Editables<'a> {
    /// A venv is made for one project.
    All,
    /// A shared `site-packages` may refer to every project of the user's, so only the one that
    /// provides this module is mounted.
    Providing(Option<&'a str>),
}

/// Follows the interpreter that was invoked as `candidate`, to run `module` if that is known.
pub(super) fn follow(
    trace: &mut Trace<'_>,
    candidate: &Candidate,
    binary: &Resolved,
    module: Option<&str>,
) {
    let venv = venv_of(trace, candidate);
    let mut base = binary.real.clone();
    if let Some((venv, settings)) = &venv {
        prefix::mount_prefix(trace, &venv.real);
        base = follow_base(trace, venv, settings).unwrap_or(base);
        follow_sites(trace, &venv.real, &venv.origin, Editables::All);
        let is_open = setting(settings, "include-system-site-packages");
        if !is_open.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return;
        }
    }
    let origin = venv.map_or(binary.origin.clone(), |(venv, _)| venv.origin);
    let Some(prefix) = base.parent().and_then(Path::parent) else { return };
    let is_environment = prefix.parent().is_some_and(|dir| dir.ends_with("envs"));
    let editables = if is_environment { Editables::All } else { Editables::Providing(module) };
    if !is_system(prefix) {
        follow_sites(trace, prefix, &origin, editables);
    }
    follow_user_site(trace, &base, &origin, module);
}

/// The module that a console script imports and runs.
pub(super) fn entry_module(script: &Path) -> Option<String> {
    let text =
        read::text(script).filter(|_| script.parent().is_some_and(|d| d.ends_with("bin")))?;
    let mut modules = imports::python_modules(&text).filter_map(|name| name.split('.').next());
    modules.find(|name| !matches!(*name, "re" | "sys")).map(str::to_owned)
}

/// Python looks for `pyvenv.cfg` above the path that it was invoked by, not above its binary.
fn venv_of(trace: &mut Trace<'_>, candidate: &Candidate) -> Option<(Resolved, String)> {
    let root = candidate.path.parent()?.parent()?;
    root.join("pyvenv.cfg").symlink_metadata().ok()?;
    let venv = trace.resolve(&candidate.origin.chose(root))?;
    let (settings, _) = trace.settings(&venv.real.join("pyvenv.cfg"))?;
    Some((venv, settings))
}

pub(super) fn setting<'s>(settings: &'s str, key: &str) -> Option<&'s str> {
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// The standard library is found through `home`. Without it Python quietly takes the system's.
fn follow_base(trace: &mut Trace<'_>, venv: &Resolved, settings: &str) -> Option<PathBuf> {
    let home = Path::new(setting(settings, "home")?);
    let mut binaries = ["python3", "python"].into_iter().map(|name| home.join(name));
    let binary = binaries.find(|path| path.is_absolute() && path.exists())?;
    let base = trace.resolve(&venv.origin.chose(binary))?;
    match trace.decide(&base) {
        Decision::Denied => return None,
        Decision::Mount => _ = trace.mount(&base.real, "the interpreter"),
        Decision::FileOnly | Decision::AlreadyVisible => {}
    }
    Some(base.real)
}

/// Where packages are installed in a prefix or venv.
pub(super) fn sites(prefix: &Path) -> Vec<PathBuf> {
    let lib = prefix.join("lib");
    let is_version = |name: &String| name.starts_with("python") || name.starts_with("pypy");
    let versions = read::names(&lib).into_iter().filter(is_version);
    versions.map(|version| lib.join(version).join("site-packages")).collect()
}

fn follow_sites(trace: &mut Trace<'_>, prefix: &Path, origin: &Origin, editables: Editables<'_>) {
    for site in sites(prefix) {
        if let Some(site) = trace.resolve(&origin.chose(site)) {
            follow_path_files(trace, &site, editables);
        }
    }
}

fn follow_user_site(trace: &mut Trace<'_>, binary: &Path, origin: &Origin, module: Option<&str>) {
    let query = trace.query;
    let base = query.host.get("PYTHONUSERBASE").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let Some(base) = base.or_else(|| Some(query.home?.join(".local"))) else { return };
    let site = base.join("lib").join(read::name(binary)).join("site-packages");
    let Some(site) = trace.mount_entry(&site, USER_SITE) else { return };
    // The site is `BASE/lib/pythonX.Y/site-packages`.
    trace.found.user_base = site.ancestors().nth(3).map(Path::to_owned);
    if let Some(site) = trace.resolve(&origin.chose(site)) {
        follow_path_files(trace, &site, Editables::Providing(module));
    }
}

/// Follows the `.pth` files and the setuptools finders of a visible `site-packages`.
fn follow_path_files(trace: &mut Trace<'_>, site: &Resolved, editables: Editables<'_>) {
    if !trace.is_visible(&site.real) || matches!(editables, Editables::Providing(None)) {
        return;
    }
    // A planted version file can pick any of the user's venvs, and so any project's source.
    let origin = match &trace.version_origin {
        chooser if *chooser != Origin::User && !site.origin.is_planted() => chooser.clone(),
        _ => site.origin.clone(),
    };
    let is_finder = |name: &str| name.starts_with("__editable__") && name.ends_with("_finder.py");
    let names = read::names(&site.real);
    let files = names.iter().filter(|name| name.ends_with(".pth") || is_finder(name));
    for name in files.take(MAX_PATH_FILES) {
        let text = read::text(&site.real.join(name)).unwrap_or_default();
        let paths = if is_finder(name) { mapped(&text) } else { listed(&text) };
        for path in paths.into_iter().map(|path| site.real.join(path)) {
            let is_wanted = match editables {
                Editables::Providing(module) => module.is_some_and(|name| provides(&path, name)),
                Editables::All => true,
            };
            if is_wanted {
                mount_editable(trace, origin.chose(path));
            }
        }
    }
}

/// The directories in a `.pth` file.
fn listed(text: &str) -> Vec<&str> {
    let is_code = |line: &str| ["#", "import ", "import\t"].iter().any(|s| line.starts_with(s));
    let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty() && !is_code(line));
    lines.take(MAX_PATH_FILES).collect()
}

/// The paths in a finder's `MAPPING = {'name': '/path'}`.
fn mapped(text: &str) -> Vec<&str> {
    let line = text.lines().find(|line| line.starts_with("MAPPING")).unwrap_or_default();
    line.split('\'').filter(|part| part.starts_with('/')).take(MAX_PATH_FILES).collect()
}

fn provides(path: &Path, module: &str) -> bool {
    path.ends_with(module)
        || path.join(module).join("__init__.py").is_file()
        || path.join(format!("{module}.py")).is_file()
}

fn mount_editable(trace: &mut Trace<'_>, mut candidate: Candidate) {
    // A finder names a single module without its extension.
    if !candidate.path.exists() {
        candidate.path.as_mut_os_string().push(".py");
    }
    // The environment of a uv workspace is beside its members, and is trusted to name them.
    let is_member =
        trace.uv_workspace.as_ref().is_some_and(|root| candidate.path.starts_with(root))
            && candidate.path.components().all(|part| part != Component::ParentDir);
    if is_member && matches!(candidate.origin, Origin::Neighbour(_)) {
        candidate.origin = Origin::User;
    }
    let Some(resolved) = trace.resolve(&candidate) else { return };
    if trace.decide(&resolved) == Decision::Mount
        && !trace.mount(&resolved.real, "an editable install")
    {
        trace.note(format!(
            "an editable install is in {0:?}, which holds other things too and is not mounted; \
             to grant all of it, pass --ro {0:?}",
            resolved.real
        ));
    }
}
