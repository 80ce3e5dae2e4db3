//! `npx`, `uvx` and `uv run` lines: fetched once, and then run with no registry at all.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-launcher`.
#![forbid(unsafe_code)]

mod accepted;
mod context;
mod entry;
mod files;
#[cfg(fuzzing)]
pub mod fuzzing;
mod image_build;
mod lines;
mod npm;
mod python;
mod recipe;
mod store;
#[cfg(test)]
mod tests;
mod wanted;

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};

use mecha_config::{McpServerConfig, PinnedPackage, PinnedTree};
use mecha_rules::rules::system::DEFAULT_PATH;
use mecha_sandbox::backend::{Platform, Probed, async_trait};
use mecha_sandbox::{Ecosystem, Fetch, Host, Package, Request, progress};
use mecha_state::walk::Walk;
use mecha_state::{SandboxError, SandboxErrorKind};

use self::context::{InstallContext, failure};
use self::entry::{Entry, NATIVE, Role};
pub use self::entry::{discard, tree_of};
pub use self::image_build::UnconfinedSteps;
pub use self::lines::{prepare, runs_package};
use self::recipe::{Installed, Recipe};
pub use self::store::{Store, StoredHome, StoredPackage};
use self::wanted::{Wanted, request_hash, tree_hash, unusable_pin};

type Result<T, E = SandboxError> = std::result::Result<T, E>;

/// Where in the cache directory packages are kept.
const PACKAGES: &str = "packages/v1";

/// Most poisoned releases are withdrawn within hours.
const DEFAULT_RELEASE_AGE: Duration = Duration::from_secs(24 * 60 * 60);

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

    /// Installs into the context's directory, and gives the tree that it resolved or was given.
    async fn install(
        &self,
        recipe: &Recipe,
        context: &InstallContext<'_>,
    ) -> Result<(Installed, PinnedTree)>;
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

/// Whether this is a package's line, such as `npx NAME`, with no wrapper.
pub fn names_package(server: &McpServerConfig) -> bool {
    !matches!(recognise(server), Ok(None))
}

/// Finds or installs what `recipe` asks for. The project's own copy is looked for from `cwd`.
async fn prepare_recipe(
    manager: &dyn PackageManager,
    recipe: Recipe,
    cwd: Option<&Path>,
    request: Request<'_>,
    backend: &Probed,
) -> Result<Prepared> {
    let (Request { host, fetch, .. }, platform) = (request, &backend.platform);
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
            environment: None,
            compile_cache: None,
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
        request: request_hash(&recipe, recipe.specs.len()),
        ..Default::default()
    };
    let mut wanted = Wanted::of(request, &recipe)?;
    // A container has the project's copy only where it lies in a grant.
    let copy = cwd.and_then(|cwd| manager.project_copy(&recipe, cwd));
    let copy = copy.filter(|copy| platform.image().is_none() || host.paths.grants(copy));
    if let Some(copy) = copy.filter(|_| wanted.revision.is_none()) {
        prepared.package.pin = Some(pin);
        prepared.package.path = copy.parent().and_then(|bin| search_path(bin, request, platform));
        prepared.server.command = copy.to_string_lossy().into_owned();
        return Ok(prepared);
    }
    let entry = wanted.entry(Entry::of(&store(host)?, &recipe));
    let found = match wanted.open(&entry, key(platform)) {
        Some(found) => found,
        None if fetch == Fetch::Never => return Ok(prepared),
        None => {
            prepared.fetched = true;
            Box::pin(install(manager, &entry, &recipe, &wanted, request, backend)).await?
        }
    };
    if matches!(fetch, Fetch::MakeCurrent | Fetch::ToPin) {
        let role = if fetch == Fetch::ToPin { Role::Pinned } else { Role::Current };
        let made = entry.lock().await.and_then(|locked| locked.promote(&found.dir, role));
        made.map_err(|error| files::write_error(&entry.dir, &error))?;
    }
    // A launch does not pay for reading it.
    let reads_tree = fetch == Fetch::ToPin || fetch.is_of_newest();
    let tree =
        wanted.tree.cloned().or_else(|| reads_tree.then(|| tree_of(&found.dir))?.map(Arc::new));
    let Installed { version, revision, integrity, program, bin, .. } = found.installed;
    prepared.package.pin = Some(PinnedPackage {
        version: Some(version.clone()),
        revision: Some(revision),
        integrity: integrity.clone(),
        tree,
        ..pin
    });
    let is_bare = program.components().count() == 1;
    prepared.server.command =
        if is_bare { program } else { found.dir.join(program) }.to_string_lossy().into_owned();
    let (version, path) = (Some(version), search_path(&found.dir.join(bin), request, platform));
    let compile_cache = npm::compile_cache::of(&found.dir);
    prepared.package = Package {
        version,
        integrity,
        path,
        compile_cache,
        dir: Some(found.dir),
        ..prepared.package
    };
    Ok(Prepared { hold: Some(found.hold), ..prepared })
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
    wanted: &Wanted<'_>,
    request: Request<'_>,
    backend: &Probed,
) -> Result<entry::OpenInstall> {
    let platform = key(&backend.platform);
    let _updates = progress::Clear;
    let unwritable =
        |error| files::write_error(&entry.dir, &error).with_help(context::DISK_FULL_HELP);
    let lock = entry.lock().await.map_err(unwritable)?;
    // Another launch may have installed it while this one waited.
    if let Some(found) = wanted.open(entry, platform) {
        return Ok(found);
    }
    progress::begin(&format!("preparing {}", recipe.name));
    let revision = wanted
        .revision
        .clone()
        .or_else(|| entry.revision().filter(|_| !request.fetch.is_of_newest()));
    let attempt = lock.begin().map_err(unwritable)?;
    let context = InstallContext {
        dir: &attempt.dir,
        scratch: &attempt.scratch,
        revision: revision.as_deref(),
        tree: wanted.tree.map(Arc::as_ref),
        cutoff: cutoff(request.policy.min_release_age.unwrap_or(DEFAULT_RELEASE_AGE)),
        undated: Once::new(),
        env: &request.host.env,
        caller: &request.host.caller,
        request,
        backend,
    };
    context.make_dir(context.dir).and_then(|_| context.make_dir(context.scratch))?;
    let outcome = manager.install(recipe, &context).await;
    let (installed, tree) =
        outcome.map_err(|error| if wanted.tree.is_some() { as_drift(error) } else { error })?;
    let installed = Installed { tree: Some(tree_hash(&tree)), ..installed };
    let found = attempt.commit(recipe, platform, installed, &tree, wanted.role()).await;
    found.map_err(unwritable)?.ok_or_else(|| {
        failure(format!("{} was installed, and its command is missing", recipe.name))
    })
}

fn cutoff(age: Duration) -> Option<String> {
    let time = SystemTime::now().checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH);
    let time = humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH));
    (!age.is_zero()).then(|| time.to_string())
}

/// Where npm or uv has refused a download for its hash.
fn as_drift(error: SandboxError) -> SandboxError {
    if !["EINTEGRITY", "Hash mismatch"].iter().any(|words| error.cause().contains(words)) {
        return error;
    }
    let cause = format!("it differs from its pin: (package) has other bytes: {}", error.cause());
    SandboxError::new(SandboxErrorKind::Drift, cause).with_help(
        "find out why the registry's file changed; `mecha-run upgrade` shows and takes it",
    )
}
