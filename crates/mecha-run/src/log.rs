//! The libraries' log, on standard error: warnings as notes, and more with `RUST_LOG`. Under
//! `serve`, also the servers' own logs.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use mecha_mcp::SERVER_LOG;
use mecha_sandbox::progress::PROGRESS;
use mecha_terminal::{json_log, progress, stderr};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::output;

/// What our own lines start with. A server's line that does so too is given the server's name.
const LABELS: [&str; 8] = [
    "error:",
    "help:",
    "note:",
    "info:",
    "debug:",
    "trace:",
    "listening on http",
    "metrics on http",
];

/// Whether every relayed line starts with its server's name.
static NAMES_SERVERS: AtomicBool = AtomicBool::new(false);

pub(crate) fn name_servers(always: bool) {
    NAMES_SERVERS.fetch_or(always, Ordering::Relaxed);
}

pub(crate) fn install(relays_servers: bool) {
    let asked = std::env::var("RUST_LOG").unwrap_or_default();
    // One by one, so that a directive in another logger's syntax does not undo the rest.
    let directives = asked.split(',').map(str::trim).filter(|directive| !directive.is_empty());
    let known: Vec<_> = directives.filter(|one| one.parse::<Targets>().is_ok()).collect();
    let targets = (!known.is_empty()).then(|| known.join(",").parse().ok()).flatten();
    let mut targets: Targets = targets.unwrap_or_default();
    // A filter that is meant for another program must not hide the notes.
    if targets.default_level().is_none() {
        targets = targets.with_default(Level::WARN);
    }
    targets = targets.with_target(PROGRESS, Level::DEBUG);
    if !relays_servers {
        targets = targets.with_target(SERVER_LOG, LevelFilter::OFF);
    } else if targets.iter().all(|(target, _)| target != SERVER_LOG) {
        targets = targets.with_target(SERVER_LOG, Level::TRACE);
    }
    let subscriber = tracing_subscriber::registry().with(Notes).with(targets);
    let _first_and_only = tracing::subscriber::set_global_default(subscriber);
}

struct Notes;

impl<S: Subscriber> Layer<S> for Notes {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if !is_ours(event.metadata()) {
            return;
        }
        if event.metadata().target() == SERVER_LOG {
            let mut relayed = Relayed::default();
            event.record(&mut relayed);
            let Relayed { server, line } = relayed;
            if json_log::is_on() {
                let fields = [("server", server), ("stream", "stderr".into())];
                return stderr::relay(json_log::line("info", &line, &fields));
            }
            let is_named = NAMES_SERVERS.load(Ordering::Relaxed)
                || LABELS.iter().any(|label| line.trim_start().starts_with(label));
            return output::relayed(&if is_named { format!("[{server}] {line}") } else { line });
        }
        let (mut message, mut fields) = (String::new(), Vec::new());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => message = format!("{value:?}"),
            name => fields.push((name, format!("{value:?}"))),
        });
        if event.metadata().target() == PROGRESS {
            return match *event.metadata().level() {
                Level::DEBUG => progress::detail(&message),
                _ => output::message("note", &message),
            };
        }
        let label = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "note",
            Level::INFO => "info",
            Level::DEBUG => "debug",
            Level::TRACE => "trace",
        };
        if json_log::is_on() {
            return stderr::write(json_log::line(label, &message, &fields));
        }
        message.extend(fields.iter().map(|(name, value)| format!(" {name}={value}")));
        output::message(label, &message);
    }
}

#[derive(Default)]
struct Relayed {
    server: String,
    line: String,
}

impl Visit for Relayed {
    fn record_str(&mut self, _: &Field, server: &str) {
        self.server = server.into();
    }

    fn record_debug(&mut self, _: &Field, message: &dyn fmt::Debug) {
        self.line = format!("{message:?}");
    }
}

/// Other crates' events are dropped at every level: nothing keeps secrets out of them.
fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("mecha")
}
