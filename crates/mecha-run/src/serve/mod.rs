//! `mecha-run serve`: be one MCP server in front of the target's.

mod access;
mod http;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use mecha::config::{ConfigFile, Dialect, Limits, Loader, Snapshot};
use mecha::env::HostEnv;
use mecha::registry::{AskHosts, Registry, RegistryConfig};
use mecha_adopt::{Listener, Live, Notice, Source};
use mecha_gateway::{Gateway, HttpLimits};
use mecha_packages::Store;
use mecha_service::Service;
use rustix::process::Signal;
use tokio::sync::Notify;

use self::access::Admission;
use self::http::Listening;
use crate::args::ServeFlags;
use crate::failure::{Code, Failure};
use crate::signals::{Signals, TERMINATING};
use crate::target::Target;
use crate::{descriptors, events, named, output};

pub(crate) async fn run(flags: ServeFlags) -> Result<Code, Failure> {
    // Nothing is running yet, so while a large config is read, the other signals simply end us.
    let (hang_ups, flags) = (Signals::catch(&[Signal::HUP])?, Arc::new(flags));
    // Before the config is read, so that no change falls between the two.
    let listener = listen(&flags);
    if flags.watch {
        // A project's own file needs no such care, since a change of it must be trusted first.
        let config = flags.target.config.clone().or_else(|| Loader::from_env().user_file());
        mecha_config::watch::begin(config.as_deref());
        tokio::spawn(mecha_service::reload_on_change());
    }
    let mut target = resolve(&flags)?;
    if flags.target.entry.is_given() {
        Live::take_missed_changes(&target.file, &target.here)?;
    }
    let mut signals = hang_ups.and(TERMINATING)?;
    let listening = Listening::open(&flags.http, &target.file.callers).await?;
    let service = Arc::new(service(&flags).await?);
    if flags.pin {
        tokio::select! {
            pinned = pin_on_first_use(&flags, &mut target) => pinned?,
            code = until_stopped(&mut signals, async || ()) => return Ok(code),
        }
    }
    let is_nameless = flags.target.is_one_server() && flags.target.server.name.is_none();
    let registry = RegistryConfig {
        workspace: target.here.clone(),
        events: events::open_with(flags.target.server.events.as_deref(), service.observer())?,
        cache: true,
        // Whoever calls over HTTP need not be the one whose policy this is.
        ask_hosts: (listening.is_none() && !flags.no_ask_hosts).then(|| AskHosts::new(store_host)),
        unprefixed: flags.only.is_some() || is_nameless,
        ..Default::default()
    };
    let gateway = Gateway::new(registry, limits(&target));
    let registry = gateway.registry().clone();
    let (here, mut files) = (target.here.clone(), origins(&target));
    let entry_base = flags.target.entry.is_given().then(|| target.base.clone());
    let live = Arc::new(Live::new(&target.file, &here, entry_base));
    live.has_read(snapshots(&target));
    registry.reload(config(&flags, &service, target)).await;
    if let Some(listener) = listener {
        tokio::spawn(apply_changes(
            listener,
            flags.clone(),
            service.clone(),
            here.clone(),
            live.clone(),
            registry.clone(),
        ));
    }

    let mut code = Code::SUCCESS;
    if let Some(listening) = listening {
        let (stop, admission) = (Notify::new(), listening.admission.clone());
        let forced_shutdown = async {
            code = until_stopped(&mut signals, async || {
                reload(&flags, &service, &live, &here, &mut files, &registry, Some(&admission))
                    .await
            })
            .await;
            stop.notify_one();
            // A second signal cuts the drain short.
            until_stopped(&mut signals, async || ()).await;
            registry.shutdown().await;
        };
        tokio::select! {
            served = listening.serve(gateway, service.check_readiness(), stop.notified()) => served?,
            () = forced_shutdown => {}
        }
        return Ok(code);
    }
    let stop = async {
        code = until_stopped(&mut signals, async || {
            reload(&flags, &service, &live, &here, &mut files, &registry, None).await
        })
        .await
    };
    let served = gateway.serve_stdio(stop).await;
    // With its lists in the cache, it may have launched nothing.
    Store::new(&HostEnv::current(), &Default::default()).sweep();
    served.map_err(|error| Failure::other(format!("cannot serve on stdio: {error}")))?;
    Ok(code)
}

async fn service(flags: &ServeFlags) -> Result<Service, Failure> {
    let mut service = Service::default();
    if let Some(address) = &flags.metrics {
        let bound = service.serve_metrics(http::parse_address("--metrics", address)?).await;
        let bound = bound.map_err(|it| Failure::other(format!("`--metrics {address}`: {it}")))?;
        output::line(&format!("metrics on http://{bound}/metrics"));
    }
    Ok(service)
}

fn resolve(flags: &ServeFlags) -> Result<Target, Failure> {
    let target = Target::resolve(&flags.target, flags.only.as_deref())?;
    let Some(name) = &flags.only else { return Ok(target) };
    match Vec::from_iter(target.servers())[..] {
        [] => Err(Failure::usage(format!("server {name:?} is not enabled"))),
        [server] if let Err(error) = &server.definition => Err(error.clone().into()),
        _ => Ok(target),
    }
}

/// For `allow` and `revoke`, which know no server of a bare command.
fn listen(flags: &ServeFlags) -> Option<Listener> {
    let has_names = flags.target.entry.is_given() || !flags.target.is_one_server();
    let state = mecha_config::dirs(&Loader::from_env()).state.filter(|_| has_names)?;
    Listener::open(&state)
        .inspect_err(|error| {
            tracing::info!("`allow` and `revoke` cannot reach this process: {error}")
        })
        .ok()
}

async fn apply_changes(
    listener: Listener,
    flags: Arc<ServeFlags>,
    service: Arc<Service>,
    here: PathBuf,
    live: Arc<Live>,
    registry: Registry,
) {
    let load = |source: Source<'_>| {
        let (only, here) = (flags.only.as_deref(), here.clone());
        let target = match source {
            Source::Files(files) => {
                Target::of_files(&flags.target, only, files, Dialect::Mecha, here)
            }
            Source::Words(words) => {
                named::serve_flags(words).and_then(|it| Target::resolve_in(&it.target, only, here))
            }
        };
        target.map(|target| config(&flags, &service, target)).map_err(|failure| failure.message)
    };
    let apply = |notice: &Notice| {
        let Some(file) = live.apply(notice, &load)? else { return Ok(false) };
        let mut definitions = file.entries.iter().flat_map(|entry| &entry.definition);
        if let Some(own) =
            definitions.find(|it| notice.is_in_force_here() && it.server.name == notice.name)
        {
            registry.stage(own.clone());
        }
        // From its first poll on, every call goes behind it.
        _ = registry.reload(file).now_or_never();
        if notice.revokes() {
            registry.hurry(&notice.name);
        }
        Ok(true)
    };
    listener.serve(apply).await;
}

async fn pin_on_first_use(flags: &ServeFlags, target: &mut Target) -> Result<(), Failure> {
    if !flags.target.is_one_server() {
        return Err(Failure::usage("`--pin` is for a command after `--`")
            .with_help("`mecha-run pin` pins the servers of a config file"));
    }
    for definition in target.file.entries.iter_mut().flat_map(|server| &mut server.definition) {
        mecha::trust::pin_on_first_use(
            &mecha::config::Loader::from_env(),
            definition,
            &target.here,
        )
        .await?;
    }
    Ok(())
}

async fn store_host(origin: PathBuf, name: String, host: String) -> Result<(), String> {
    crate::manage::store_host(&origin, &name, &host).await.map_err(|failure| failure.message)
}

fn snapshots(target: &Target) -> Vec<Snapshot> {
    target.sources.iter().map(|source| source.snapshot.clone()).collect()
}

fn origins(target: &Target) -> Vec<PathBuf> {
    target.sources.iter().map(|source| source.snapshot.origin().to_owned()).collect()
}

fn config(flags: &ServeFlags, service: &Service, target: Target) -> ConfigFile {
    let callers = &target.file.callers;
    let of_oidc = callers.oidc.as_ref().map_or(0, |_| HttpLimits::default().sessions);
    let of_config = flags.http.address.as_ref().map_or(0, |_| callers.credentials.len() + of_oidc);
    let people = flags.http.token_env.len() + of_config;
    descriptors::raise_limit(target.definitions().map(|it| &it.sandbox), people.max(1));
    crate::log::name_servers(target.servers().nth(1).is_some());
    target.log_notes();
    crate::history::note_origins(&target);
    let mut file = target.file;
    file.interlock = flags.interlock.unwrap_or(file.interlock);
    for definition in file.entries.iter_mut().flat_map(|entry| &mut entry.definition) {
        mecha_config::secret_files::note_in_grants(definition, &target.here);
    }
    service.configured(&file);
    file
}

/// The widest of the servers' limits, so that the gateway refuses nothing that one of them takes.
fn limits(target: &Target) -> Limits {
    let widest =
        target.definitions().map(|it| it.server.limits.clone()).reduce(|mut widest, other| {
            widest.message_bytes = widest.message_bytes.max(other.message_bytes);
            widest.in_flight = widest.in_flight.max(other.in_flight);
            widest.pages = widest.pages.max(other.pages);
            widest.tools = widest.tools.max(other.tools);
            widest
        });
    widest.unwrap_or_default()
}

/// Reloads the target, unless one of the `files` is now missing. Going on without one
/// would close its servers, and could lower the interlock.
async fn reload(
    flags: &Arc<ServeFlags>,
    service: &Service,
    live: &Live,
    here: &Path,
    files: &mut Vec<PathBuf>,
    registry: &Registry,
    admission: Option<&Admission>,
) {
    // The working directory may have been replaced, and this process is still in the old one.
    let entered = std::env::set_current_dir(here)
        .map_err(|error| Failure::usage(format!("cannot enter {}: {error}", here.display())));
    let (own, words, changes) = (flags.clone(), live.words(), live.changes());
    let read = tokio::task::spawn_blocking(move || {
        let changed = entered.and(words.as_deref().map(named::serve_flags).transpose())?;
        resolve(changed.as_ref().unwrap_or(&own))
    })
    .await;
    let read = read.unwrap_or_else(|error| Err(Failure::other(error.to_string())));
    let reloaded = read.and_then(|target| {
        let now = origins(&target);
        let is_empty = |it: &Snapshot| flags.watch && it.config().is_empty();
        match files.iter().find(|file| !now.contains(file)) {
            Some(lost) => {
                Err(Failure::usage(format!("{} is gone or no longer trusted", lost.display())))
            }
            None if live.changes() != changes => Err(Failure::usage("a grant changed meanwhile")),
            None if snapshots(&target).iter().any(is_empty) => {
                Err(Failure::usage("the config is empty, as if it were half written"))
            }
            None => admission.map_or(Ok(()), |it| it.reload(&target.file.callers)).map(|()| target),
        }
    });
    service.reloaded(reloaded.is_ok());
    match reloaded {
        Ok(target) => {
            *files = origins(&target);
            live.has_read(snapshots(&target));
            // It goes on by itself while servers close, and signals must be handled meanwhile.
            _ = registry.reload(config(flags, service, target)).now_or_never();
            if flags.watch {
                output::message("info", "the config was reloaded");
            }
        }
        Err(failure) => tracing::warn!("nothing was reloaded: {}", failure.message),
    }
}

/// Waits for a signal other than SIGHUP. SIGTERM is how a client ends its server, so no failure.
/// Any signal cuts `on_hang_up` short, and another SIGHUP begins it anew.
async fn until_stopped(signals: &mut Signals, mut on_hang_up: impl AsyncFnMut()) -> Code {
    let mut signal = signals.next().await;
    while signal == Signal::HUP.as_raw() {
        signal = tokio::select! {
            signal = signals.next() => signal,
            () = on_hang_up() => signals.next().await,
        };
    }
    if signal == Signal::TERM.as_raw() { Code::SUCCESS } else { Code::signal(signal) }
}
