//! `npx` and `uvx` lines: fetched once, and then run with no registry at all.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

mod context;
mod entry;
mod files;
#[cfg(fuzzing)]
pub mod fuzzing;
mod npm;
mod python;
mod recipe;
mod store;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use mecha_config::{McpServerConfig, PinnedPackage};
use mecha_rules::rules::system::DEFAULT_PATH;
use mecha_sandbox::backend::{Platform, Probed, async_trait};
use mecha_sandbox::{Ecosystem, Fetch, Host, Package, Request, progress};
use mecha_state::walk::Walk;
use mecha_state::{SandboxError, digest};

use self::context::{InstallContext, failure};
use self::entry::{Entry, NATIVE};
use self::recipe::{Installed, Recipe};
pub use self::store::{Store, StoredHome, StoredPackage};

type Result<T, E = SandboxError> = std::result::Result<T, E>;

/// Where in the cache directory packages are kept.
const PACKAGES: &str = "packages/v1";

const MANAGERS: [&dyn PackageManager; 2] = [&npm::Npm, &python::Uv];

/// What installs the packages of one [`Ecosystem`].
#[async_trait]
trait PackageManager: Sync {
    /// Parses a command line, if `program` is one that fetches and runs a package of this kind.
    fn recognise(&self, program: &str, args: &[String]) -> Result<Option<Recipe>>;

    /// The command of the project's own copy, if the line would run that.
    fn project_copy(&self, _recipe: &Recipe, _cwd: &Path) -> Option<PathBuf> {
        None
    }

    /// Installs into the context's directory.
    async fn install(&self, recipe: &Recipe, context: &InstallContext<'_>) -> Result<Installed>;
}

/// A package line, turned into the command that it stands for.
pub struct Prepared {
    /// The package.
    pub package: Package,
    /// The server, with that command.
    pub server: McpServerConfig,
    /// A shared lock that keeps the installation from being removed while the server runs.
    pub hold: Option<File>,
    /// Whether it had to be installed just now, which takes time.
    pub fetched: bool,
}

fn recognise(server: &McpServerConfig) -> Result<Option<(&'static dyn PackageManager, Recipe)>> {
    let program = server.command.rsplit('/').next().unwrap_or_default();
    for manager in MANAGERS {
        if let Some(recipe) = manager.recognise(program, &server.args)? {
            return Ok(Some((manager, recipe)));
        }
    }
    Ok(None)
}

/// Whether [`prepare`] would take this line for a package's.
pub fn names_package(server: &McpServerConfig) -> bool {
    !matches!(recognise(server), Ok(None))
}

/// Prepares the package that the request's command line names, if it names one. Each step of an
/// installation is confined by `backend`.
pub async fn prepare(request: Request<'_>, backend: &Probed) -> Result<Option<Prepared>> {
    let (Request { host, fetch, .. }, platform) = (request, &backend.platform);
    let Some((manager, recipe)) = recognise(request.server)? else { return Ok(None) };
    let mut prepared = Prepared {
        package: Package {
            ecosystem: recipe.ecosystem,
            name: recipe.name.clone(),
            version: None,
            integrity: None,
            dir: None,
            command: recipe.command.clone(),
            path: None,
            pin: None,
        },
        server: McpServerConfig {
            command: recipe.command.clone().unwrap_or_else(|| recipe.name.clone()),
            args: recipe.args.clone(),
            ..request.server.clone()
        },
        hold: None,
        fetched: false,
    };
    let pin = PinnedPackage {
        name: recipe.name.clone(),
        request: request_hash(&recipe),
        ..Default::default()
    };
    let wanted = pinned_revision(request, &pin)?;
    // A container has the project's copy only where it lies in a grant.
    let copy = host.paths.cwd.as_deref().and_then(|cwd| manager.project_copy(&recipe, cwd));
    let copy = copy.filter(|copy| platform.image().is_none() || host.paths.grants(copy));
    if let Some(copy) = copy.filter(|_| wanted.is_none()) {
        prepared.package.pin = Some(pin);
        prepared.package.path = copy.parent().and_then(|bin| search_path(bin, request, platform));
        prepared.server.command = copy.to_string_lossy().into_owned();
        return Ok(Some(prepared));
    }
    let entry = Entry::of(&store(host)?, &recipe).at(wanted);
    // An upgrade must not lock the installation that it will remove.
    let found = match open(&entry, platform, wanted).filter(|_| fetch != Fetch::Upgrade) {
        Some(found) => found,
        None if fetch == Fetch::Never => return Ok(Some(prepared)),
        None => {
            prepared.fetched = true;
            Box::pin(install(manager, &entry, &recipe, wanted, request, backend)).await?
        }
    };
    let Installed { version, revision, integrity, program, bin } = found.installed;
    prepared.package.pin = Some(PinnedPackage {
        version: Some(version.clone()),
        revision: Some(revision),
        integrity: integrity.clone(),
        ..pin
    });
    let is_bare = program.components().count() == 1;
    prepared.server.command =
        if is_bare { program } else { found.dir.join(program) }.to_string_lossy().into_owned();
    let (version, path) = (Some(version), search_path(&found.dir.join(bin), request, platform));
    prepared.package =
        Package { version, integrity, path, dir: Some(found.dir), ..prepared.package };
    Ok(Some(Prepared { hold: Some(found.hold), ..prepared }))
}

/// A hash of the version or range that the line asks for. Credentials come before the last `/`.
fn request_hash(recipe: &Recipe) -> String {
    let main = recipe.specs.first().and_then(|main| main.rsplit('/').next()).unwrap_or_default();
    digest(&[recipe.name.as_bytes(), main.as_bytes()])
}

/// The revision that the server is pinned to, if that pin was taken of this same line.
fn pinned_revision<'a>(request: Request<'a>, line: &PinnedPackage) -> Result<Option<&'a str>> {
    let pin = request.server.pinned.package.as_ref().filter(|pin| pin.request == line.request);
    let revision = pin.and_then(|pin| pin.revision.as_deref());
    // It goes into a specifier, where anything more could name another source. Only an
    // archive, whose name is an address, is pinned by a hash in Base64.
    let is_plain = |revision: &str| {
        let marks = if line.name.contains(':') { "-+._!/=" } else { "-+._!" };
        revision.starts_with(|c: char| c.is_ascii_alphanumeric())
            && revision.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    match revision.filter(|_| request.fetch != Fetch::Upgrade) {
        Some(revision) if !is_plain(revision) => {
            Err(failure("its pin names no version, commit or hash")
                .with_help("restore mecha.lock from version control"))
        }
        revision => Ok(revision),
    }
}

/// The entry's current installation, unless another version is wanted.
fn open(entry: &Entry, platform: &Platform, wanted: Option<&str>) -> Option<entry::OpenInstall> {
    entry.open(key(platform)).filter(|found| wanted.is_none_or(|it| it == found.installed.revision))
}

/// What an installation was built for: this machine, or one build of an image.
fn key(platform: &Platform) -> &str {
    platform.image().map_or(NATIVE, |image| image.id.as_deref().unwrap_or_default())
}

/// Where packages are kept, unless a server could have redirected that path.
fn store(Host { caller, paths, .. }: &Host) -> Result<PathBuf> {
    let walk = caller.dirs.cache.as_ref().and_then(|dir| Walk::of_future(&dir.join(PACKAGES)).ok());
    let trusted = walk.filter(|walk| paths.tainted.planted_link(walk).is_none());
    trusted.map(|walk| walk.real).ok_or_else(|| {
        failure("there is no directory to keep packages in")
            .with_help("set HOME or XDG_CACHE_HOME to a directory of yours")
    })
}

/// A `PATH` that starts with `bin`, unless the user gave the server one.
fn search_path(
    bin: &Path,
    Request { server, host, .. }: Request<'_>,
    platform: &Platform,
) -> Option<OsString> {
    let (beside, rest) = match platform.image() {
        Some(image) => (None, image.path.as_deref()),
        // `npx` named by its path, as desktop clients need, has its `node` beside it.
        None => (
            Path::new(&server.command).parent().filter(|dir| dir.is_absolute()),
            host.env.text("PATH"),
        ),
    };
    let dirs = [Some(bin), beside, Some(rest.unwrap_or(DEFAULT_PATH).as_ref())];
    let dirs: Vec<_> = dirs.into_iter().flatten().map(Path::as_os_str).collect();
    let is_given = server.env.contains_key("PATH") || server.env_from.contains_key("PATH");
    (!is_given).then(|| dirs.join(":".as_ref()))
}

async fn install(
    manager: &dyn PackageManager,
    entry: &Entry,
    recipe: &Recipe,
    wanted: Option<&str>,
    request: Request<'_>,
    backend: &Probed,
) -> Result<entry::OpenInstall> {
    let (upgrade, platform) = (request.fetch == Fetch::Upgrade, &backend.platform);
    let _updates = progress::Clear;
    let unwritable =
        |error| files::write_error(&entry.dir, &error).with_help(context::DISK_FULL_HELP);
    let lock = entry.lock().await.map_err(unwritable)?;
    // Another launch may have installed it while this one waited.
    if let Some(found) = open(entry, platform, wanted).filter(|_| !upgrade) {
        return Ok(found);
    }
    progress::begin(&format!("preparing {}", recipe.name));
    let revision = wanted.map(str::to_owned).or_else(|| entry.revision().filter(|_| !upgrade));
    let attempt = lock.begin().map_err(unwritable)?;
    let context = InstallContext {
        dir: &attempt.dir,
        scratch: &attempt.scratch,
        revision: revision.as_deref(),
        env: &request.host.env,
        caller: &request.host.caller,
        request,
        backend,
    };
    context.make_dir(context.dir).and_then(|_| context.make_dir(context.scratch))?;
    let installed = manager.install(recipe, &context).await?;
    attempt.commit(recipe, key(platform), installed).await.map_err(unwritable)?;
    entry.open(key(platform)).ok_or_else(|| {
        failure(format!("{} was installed, and its command is missing", recipe.name))
    })
}
