//! Neither the engine nor any logger keeps what passes through a launch.

use std::io::Write;
use std::sync::{Mutex, OnceLock};

use serde_json::json;

use crate::run::{Launcher, ran};
use crate::site::{SERVER, Site};

const SECRET: &str = "s3cr3t-0f-the-docker-tests";

#[test]
fn the_engine_keeps_no_log() {
    let Some(site) = Site::new() else { return };
    let launcher = Launcher::echoing(&mut site.mecha_run(&[], &["cat"]));
    let id = site.containers(&format!("mecha.launcher={}", launcher.0.id())).remove(0);
    let log =
        site.docker(&["inspect", "--format={{.HostConfig.LogConfig.Type}} {{.LogPath}}", &id]);
    assert_eq!(log.ok(), "none");
    site.docker(&["logs", &id]).failed(1, &["does not support reading"]);
}

#[test]
fn mecha_run_logs_no_secret_at_any_level() {
    let Some(site) = Site::new() else { return };
    let mut command = site.mecha_run(&["call", "token_length", "--env=TOKEN"], SERVER);
    let called = ran(command.env("TOKEN", SECRET).env("RUST_LOG", "trace"));
    assert!(called.err.contains("my token is") && !called.err.contains(SECRET), "{called:#?}");
    assert_eq!(called.ok(), SECRET.len().to_string());
}

/// Takes every record of `log`, which bollard uses.
struct Logger(Mutex<std::fs::File>);

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        writeln!(self.0.lock().unwrap(), "{}: {}", record.target(), record.args()).unwrap();
    }

    fn flush(&self) {}
}

#[tokio::test]
async fn an_agent_that_logs_every_crate_logs_no_secret() {
    static LOGGER: OnceLock<Logger> = OnceLock::new();
    let Some(site) = Site::new() else { return };
    let path = site.scene.root.join("log");
    let file = || std::fs::File::options().create(true).append(true).open(&path).unwrap();
    log::set_logger(LOGGER.get_or_init(|| Logger(Mutex::new(file())))).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    tracing::subscriber::set_global_default(subscriber.with_writer(Mutex::new(file())).finish())
        .unwrap();

    let mut server = site.server(&["python3", "server.py", "--token", SECRET]);
    server.env.insert("TOKEN".into(), SECRET.into());
    let length = site.call(site.policy(), &server, "token_length", json!({})).await;
    assert_eq!(length, SECRET.len().to_string());

    let logged = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
    assert!(logged.contains("bollard") && logged.contains("my token is"), "{logged}");
    assert_eq!(logged.lines().find(|line| line.contains(SECRET)), None);
}
