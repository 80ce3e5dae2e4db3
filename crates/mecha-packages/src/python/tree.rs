//! What uv resolved, as the tree of a pin, and back.

use std::path::Path;

use mecha_config::{PinnedDependency, PinnedTree};

use super::spec::{self, Spec};
use crate::context::failure;
use crate::{Result, files, unusable_pin};

/// One package at one version: an entry of a requirements file with hashes.
pub(super) struct Requirement {
    pub(super) spec: Spec,
    /// Where it is needed, if not everywhere.
    marker: Option<String>,
    /// Of all of its files, for every platform.
    hashes: Vec<String>,
}

impl Requirement {
    /// Reads what `uv pip compile` printed.
    pub(super) fn parse_all(listed: &str) -> Result<Vec<Self>> {
        let listed = listed.replace("\\\n", "");
        let lines =
            listed.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
        let all: Option<_> = lines.map(Self::parse).collect();
        all.ok_or_else(|| {
            failure("a package depends on a local path, or on a URL that is not HTTP")
        })
    }

    fn parse(line: &str) -> Option<Self> {
        let mut parts = line.split(" --hash=").map(str::trim);
        let first = parts.next()?;
        let (spec, marker) = first.split_once(" ; ").map_or((first, None), |(a, b)| (a, Some(b)));
        Self::new(spec, marker, parts.map(str::to_owned).collect())
    }

    /// `None` if a part could be more than that to a reader of requirements files.
    fn new(spec: &str, marker: Option<&str>, hashes: Vec<String>) -> Option<Self> {
        let is_hash = |hash: &String| hash.chars().all(|c| c.is_ascii_alphanumeric() || c == ':');
        let is_marker = |marker: &str| Spec::parse(&format!("name;{marker}")).is_ok();
        let is_plain = hashes.iter().all(is_hash) && marker.is_none_or(is_marker);
        let spec = Spec::parse(spec).ok().filter(|_| is_plain)?;
        Some(Self { spec, marker: marker.map(str::to_owned), hashes })
    }

    /// The same, of which only files with these hashes may be installed.
    pub(super) fn with_hashes(&self, hashes: &[String]) -> Option<Self> {
        Self::new(&self.spec.requirement(), self.marker.as_deref(), hashes.to_vec())
    }

    /// As a line for uv. A `wheel` that was built here stands in for its source, whose hash uv
    /// checked when it fetched that.
    pub(super) fn line(&self, wheel: Option<String>) -> String {
        let hashes = self.hashes.iter().filter(|_| wheel.is_none());
        let hashes: String = hashes.map(|hash| format!(" --hash={hash}")).collect();
        let marker = self.marker.as_ref().map(|marker| format!(" ; {marker}")).unwrap_or_default();
        format!("{}{marker}{hashes}", wheel.unwrap_or_else(|| self.spec.requirement()))
    }
}

/// The tree of `resolved`, which is installed in `venv`, for only that Python.
pub(super) fn pinned(
    resolved: &[Requirement],
    venv: &Path,
    is_built: impl Fn(&Spec) -> bool,
) -> PinnedTree {
    let mut tree = PinnedTree::default();
    for Requirement { spec, marker, hashes } in resolved {
        let name = spec::normalise(spec.name.as_deref().unwrap_or_default());
        let is_repeated = resolved.iter().filter(|other| other.spec.name == spec.name).count() > 1;
        let key = match marker {
            Some(marker) if is_repeated => format!("{name} ; {marker}"),
            _ => name.clone(),
        };
        let version = spec.exact_version().map(str::to_owned).or_else(|| installed(venv, &name));
        let package = PinnedDependency {
            name,
            version: version.unwrap_or_default(),
            hashes: spec.revision().map_or_else(|| hashes.clone(), |commit| vec![commit.into()]),
            source: spec.url().map(|_| spec.identity()),
            marker: marker.clone(),
            scripts: is_built(spec),
            npm: Vec::new(),
        };
        tree.packages.insert(key, package);
    }
    tree.python = python_of(venv).map(|[major, minor]| format!("{major}.{minor}"));
    tree
}

/// The name of the main package, and all that `tree` holds. An address gets the credentials that
/// the `line` has for it, and the main package comes from where that says.
pub(super) fn requirements(tree: &PinnedTree, line: &[Spec]) -> Result<(String, Vec<Requirement>)> {
    let requirement = |PinnedDependency { name, version, hashes, source, marker, .. }: &_| {
        let own = line.iter().find(|own| source.as_ref() == Some(&own.identity()));
        let text = match own.and_then(Spec::url).or(source.as_deref()) {
            Some(url) => format!("{name} @ {url}"),
            None => format!("{name}=={version}"),
        };
        let mut requirement = Requirement::new(&text, marker.as_deref(), hashes.clone())?;
        if requirement.spec.is_git() {
            requirement.spec.set_revision(&requirement.hashes.pop()?);
        }
        let spec = &requirement.spec;
        (spec::is_name(name) && spec.url().or(spec.exact_version()).is_some())
            .then_some(requirement)
    };
    let all: Option<Vec<_>> = tree.packages.values().map(requirement).collect();
    let all = all.ok_or_else(unusable_pin)?;
    let main = line.first().map(Spec::identity);
    let main = all.iter().find(|it| Some(it.spec.identity()) == main);
    Ok((main.and_then(|main| main.spec.name.clone()).ok_or_else(unusable_pin)?, all))
}

/// The Python that `tree` asks for, as uv takes it.
pub(super) fn python_request(tree: &PinnedTree) -> Result<Option<&str>> {
    match tree.python.as_deref() {
        Some(request) if minor_version(request).is_none() => Err(unusable_pin()),
        request => Ok(request),
    }
}

/// Another Python than the tree was resolved for may need packages that it lacks.
pub(super) fn check_python(tree: &PinnedTree, venv: &Path) -> Result<()> {
    let Some(request) = &tree.python else { return Ok(()) };
    let (bound, found) = (minor_version(request), python_of(venv));
    if found == bound || (request.starts_with(">=") && found > bound) {
        return Ok(());
    }
    Err(failure(format!("its pin is for Python {request}, and another was asked for"))
        .with_help("choose that Python, or resolve it again for this one with `mecha-run upgrade`"))
}

fn minor_version(text: &str) -> Option<[u32; 2]> {
    let (major, minor) = text.trim_start_matches(">=").split_once('.')?;
    Some([major.parse().ok()?, minor.parse().ok()?])
}

/// By the name of `lib/python3.12`.
fn python_of(venv: &Path) -> Option<[u32; 2]> {
    let site = files::site_packages(venv).into_iter().next()?;
    minor_version(files::name(site.parent()?).trim_matches(char::is_alphabetic))
}

fn installed(venv: &Path, name: &str) -> Option<String> {
    files::dist_infos(venv).find_map(|info| {
        let (own, version) = files::name(&info).strip_suffix(".dist-info")?.rsplit_once('-')?;
        (spec::normalise(own) == name).then(|| version.to_owned())
    })
}
