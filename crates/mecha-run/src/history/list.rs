//! `mecha-run list`: every server in the user's clients and `mecha.toml` files.

use std::path::Path;
use std::time::SystemTime;

use mecha::config::Loader;
use mecha::env::{inert, inert_line};
use mecha_adopt::{Inventory, Protection, Server};
use mecha_history::{ByServer, Summary};
use mecha_terminal::style::Tone;
use mecha_terminal::table::{self, Cell};
use serde_json::{Value, json};

use super::{read, reader};
use crate::failure::{Code, Failure};
use crate::{output, target};

/// A server, and what the history says of it.
struct Listed<'a> {
    server: &'a Server,
    grants: Vec<String>,
    summary: Summary<'a>,
}

pub(crate) async fn run(as_json: bool, names_only: bool) -> Result<Code, Failure> {
    let (loader, here) = (Loader::from_env(), target::working_directory()?);
    let Inventory { servers, errors, .. } = Inventory::read(&loader, &here);
    let mut failures = Vec::from_iter(errors.into_iter().map(Failure::from));
    if names_only {
        let mut names =
            Vec::from_iter(servers.iter().map(|server| inert_line(&server.name) + "\n"));
        names.sort();
        names.dedup();
        output::result(names.concat()).await?;
        return Ok(Failure::report_all(failures.iter()));
    }
    let records = reader(&loader, None).and_then(|mut reader| read(&mut reader));
    let records = records.map_err(|failure| failures.push(failure)).unwrap_or_default();
    let history = ByServer::new(&records);
    let listed = Vec::from_iter(servers.iter().map(|server| {
        let grants = Vec::from_iter(server.grants.iter().map(ToString::to_string));
        let summary =
            history.summary(&server.name, &server.origin, |it| server.runs_in(it), &grants);
        Listed { server, summary, grants }
    }));
    if as_json {
        let servers = Vec::from_iter(listed.iter().map(Listed::to_json));
        let errors = Vec::from_iter(failures.iter().map(|failure| &failure.message));
        output::json(&json!({ "servers": servers, "errors": errors })).await?;
    } else {
        output::result(text(&listed)).await?;
    }
    Ok(Failure::report_all(failures.iter()))
}

impl Listed<'_> {
    fn to_json(&self) -> Value {
        let Self { server, grants, summary: Summary { last_run, denials } } = self;
        json!({
            "name": server.name,
            "file": server.file.to_string_lossy(),
            "client": server.dialect.to_string(),
            "project": server.project.as_ref().map(|project| project.to_string_lossy()),
            "status": server.protection.name(),
            "reason": server.protection.reason(),
            "grants": grants,
            "last_run": last_run.map(|time| humantime::format_rfc3339_millis(time).to_string()),
            "denials": denials,
        })
    }

    fn row(&self) -> [Cell; 6] {
        let Self { server, grants, summary: Summary { last_run, denials } } = self;
        let tone = match server.protection {
            Protection::Protected => Tone::Good,
            Protection::Unprotected(_) | Protection::Broken(_) => Tone::Bad,
            _ => Tone::Plain,
        };
        let project = server.project.as_ref().filter(|project| !server.file.starts_with(project));
        let project = project.map(|it| format!(", for {}", short(it))).unwrap_or_default();
        [
            Cell::plain(&server.name),
            Cell::new(tone, server.protection.name()),
            Cell::plain(last_run.map_or("-".into(), ago)),
            match denials.len() {
                0 => Cell::plain("-"),
                count => Cell::new(Tone::Warning, count.to_string()),
            },
            Cell::plain(short(&server.file) + &project),
            Cell::plain(if grants.is_empty() { "-".into() } else { grants.join(" ") }),
        ]
    }
}

fn text(listed: &[Listed<'_>]) -> String {
    if listed.is_empty() {
        return "No server was found in your clients' configs or in a mecha.toml.\n".into();
    }
    let headings = ["NAME", "STATUS", "LAST RUN", "DENIALS", "FILE", "GRANTS"];
    let mut notes = String::new();
    for Listed { server, .. } in listed {
        if let Protection::Broken(why) = &server.protection {
            notes +=
                &format!("{}: {}\n", inert_line(&server.name), inert(why).replace('\n', "\n "));
        }
    }
    if listed.iter().any(|it| matches!(it.server.protection, Protection::Unprotected(_))) {
        notes +=
            "`mecha-run protect` confines a client's unprotected servers, or says why it cannot.\n";
    }
    if listed.iter().any(|it| !it.summary.denials.is_empty()) {
        notes += "`mecha-run log --denied` shows what was stopped, and how to allow it.\n";
    }
    let gap = if notes.is_empty() { "" } else { "\n" };
    table::render("", headings, listed.iter().map(Listed::row)) + gap + &notes
}

fn short(path: &Path) -> String {
    let in_home = std::env::home_dir().and_then(|home| path.strip_prefix(home).ok());
    in_home.map_or(path.to_owned(), |rest| Path::new("~").join(rest)).display().to_string()
}

fn ago(time: SystemTime) -> String {
    match time.elapsed().unwrap_or_default().as_secs() / 60 {
        0 => "just now".into(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..1440 => format!("{} h ago", minutes / 60),
        minutes => format!("{} d ago", minutes / 1440),
    }
}
