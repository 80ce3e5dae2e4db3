//! Which line of a server's is prepared: a package's, one behind a wrapper, or `uv run`.

use std::path::Path;

use mecha_config::McpServerConfig;
use mecha_env::Allowlist;
use mecha_runtimes::{Query, Wrapped};
use mecha_sandbox::Request;
use mecha_sandbox::backend::Probed;

use crate::{Prepared, Result, accepted, names_package, prepare_recipe, python, recognise};

/// Whether this is a package's line, such as `npx NAME`, with or without a wrapper.
pub fn runs_package(server: &McpServerConfig) -> bool {
    let words = behind_wrappers(server).map(|wrapped| wrapped.words).unwrap_or_default();
    let Some((command, args)) = words.split_first() else { return names_package(server) };
    names_package(&McpServerConfig {
        command: command.clone(),
        args: args.into(),
        ..server.clone()
    })
}

fn behind_wrappers(server: &McpServerConfig) -> Option<Wrapped> {
    let line: Vec<_> = [&server.command].into_iter().chain(&server.args).collect();
    mecha_runtimes::behind_wrappers(&line)
}

/// Prepares the package that the request's command line names, if it names one. Each step of an
/// installation is confined by `backend`.
pub async fn prepare(request: Request<'_>, backend: &Probed) -> Result<Option<Prepared>> {
    let Request { server, host, .. } = request;
    if let Some(wrapped) = behind_wrappers(server) {
        return Box::pin(prepare_wrapped(&wrapped, request, backend)).await;
    }
    let cwd = host.paths.cwd.as_deref();
    if let Some((manager, recipe)) = recognise(server)? {
        return prepare_recipe(manager, recipe, cwd, request, backend).await.map(Some);
    }
    let Some(missing) = missing(request, "".as_ref(), backend)? else {
        return Ok(None);
    };
    Box::pin(prepare_environment(&missing, request, backend)).await.map(Some)
}

/// A line that cannot be prepared stays as it is, since it works for a server with a network.
async fn prepare_wrapped(
    wrapped: &Wrapped,
    request: Request<'_>,
    backend: &Probed,
) -> Result<Option<Prepared>> {
    let Request { server, host, .. } = request;
    let Some((program, args)) = wrapped.words.split_first().filter(|_| !wrapped.sets_source) else {
        return Ok(None);
    };
    let found = on_own_path(wrapped, program).filter(|_| backend.platform.image().is_none());
    let (name, command) = (server.label().into(), found.unwrap_or_else(|| program.clone()));
    let inner = McpServerConfig { name, command, args: args.to_vec(), ..server.clone() };
    let request = Request { server: &inner, ..request };
    let cwd = host.paths.cwd.as_ref().zip(wrapped.directory.as_ref());
    let cwd = cwd.and_then(|(cwd, dir)| cwd.join(dir).canonicalize().ok());

    let (mut prepared, start, kept) = if let Ok(Some((manager, recipe))) = recognise(&inner) {
        let kept = recipe.args.len();
        if !(args.ends_with(&recipe.args) && wrapped.is_literal(kept)) {
            return Ok(None);
        }
        let prepared = prepare_recipe(manager, recipe, cwd.as_deref(), request, backend).await?;
        let start = vec![prepared.server.command.clone()];
        (prepared, start, kept)
    } else {
        let Some(dir) = &wrapped.directory else { return Ok(None) };
        let missing = missing(request, dir, backend)?;
        let Some(missing) = missing.filter(|it| wrapped.is_literal(it.uv_args.1)) else {
            return Ok(None);
        };
        let prepared = prepare_environment(&missing, request, backend).await?;
        let (uv_args, kept) = missing.uv_args;
        (prepared, [vec![inner.command.clone()], uv_args].concat(), kept)
    };
    let path = prepared.package.path.as_ref().and_then(|path| path.to_str());
    let mut args = wrapped.starting_with(&start, kept, path);
    prepared.server = McpServerConfig { command: args.remove(0), args, ..server.clone() };
    Ok(Some(prepared))
}

/// The program on the `PATH` that the wrapper sets. Its tools are then looked for beside it.
fn on_own_path(wrapped: &Wrapped, program: &str) -> Option<String> {
    let mut paths = wrapped.path.as_ref()?.split(':').map(|dir| Path::new(dir).join(program));
    paths.find(|path| path.is_absolute() && path.is_file())?.to_str().map(str::to_owned)
}

/// What a `uv run` line needs fetched, after a change to `dir`. In an image, uv is left to do that.
fn missing(
    request: Request<'_>,
    dir: &Path,
    backend: &Probed,
) -> Result<Option<mecha_runtimes::Missing>> {
    let Request { server, host, .. } = request;
    if !Path::new(&server.command).ends_with("uv") || backend.platform.image().is_some() {
        return Ok(None);
    }
    let env = Allowlist::new(server).resolve(&host.env)?;
    let cwd = host.paths.cwd.as_ref().unwrap_or(&host.paths.given);
    let missing = mecha_runtimes::missing_for_uv_run(&Query {
        command: &server.command,
        args: &server.args,
        untrusted_args: false,
        path: env.get("PATH"),
        cwd: &cwd.join(dir),
        home: host.caller.home.as_deref(),
        host: &host.env,
        env: &env,
        tainted: &host.paths.tainted,
        granted: Vec::new(),
        private_homes: None,
        uv_environment: None,
    });
    // As it was written, since a server may be able to put a link there.
    let cwd =
        server.cwd.as_ref().map_or(cwd.clone(), |own| host.caller.expand(own, &host.paths.given));
    accepted::filter(missing, &cwd.join(dir), request)
}

/// The line stays as it is, and is started in the venv.
async fn prepare_environment(
    missing: &mecha_runtimes::Missing,
    request: Request<'_>,
    backend: &Probed,
) -> Result<Prepared> {
    let recipe = python::recipe_of(missing)?;
    let mut prepared = prepare_recipe(&python::Uv, recipe, None, request, backend).await?;
    prepared.package.environment = prepared.package.dir.as_ref().map(|dir| dir.join(python::VENV));
    prepared.package.path = None;
    Ok(Prepared { server: request.server.clone(), ..prepared })
}
