//! `--log-format json`: each line of standard error as one JSON object.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use mecha_env::inert;
use serde_json::Value;

use crate::stderr;

static IS_ON: AtomicBool = AtomicBool::new(false);

/// Turns it on, also for a panic's message.
pub fn turn_on() {
    IS_ON.store(true, Ordering::Relaxed);
    std::panic::set_hook(Box::new(|panic| stderr::write(line("error", &panic.to_string(), &[]))));
}

/// Whether it is on.
pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// One line, with its text made inert. `label` is what it would start with as text.
pub fn line(label: &str, message: &str, fields: &[(&str, String)]) -> String {
    let time = SystemTime::now().max(SystemTime::UNIX_EPOCH);
    let time = humantime::format_rfc3339_millis(time).to_string();
    let level = if label == "note" { "warn" } else { label };
    let own = [("time", &*time), ("level", level), ("message", message)];
    let fields = fields.iter().map(|(name, value)| (*name, value.as_str()));
    let fields = fields.filter(|(name, _)| own.iter().all(|(taken, _)| taken != name));
    let members = own.into_iter().chain(fields);
    let members = members.map(|(name, text)| format!("{}:{}", quoted(name), quoted(text)));
    format!("{{{}}}\n", Vec::from_iter(members).join(","))
}

fn quoted(text: &str) -> Value {
    inert(text).into()
}
