//! `mecha-run store`: list and prune packages, and move or remove a home when asked.

use std::time::SystemTime;

use mecha::env::{HostEnv, inert_line};
use mecha::sandbox::SandboxConfig;
use mecha_packages::Store;
use mecha_packages::StoredHome;
use mecha_packages::StoredPackage;
use serde_json::{Value, json};

use crate::args::StoreCommand;
use crate::failure::{Code, Failure};
use crate::output;

pub(crate) async fn run(command: StoreCommand) -> Result<Code, Failure> {
    let store = Store::new(&HostEnv::current(), &SandboxConfig::default());
    let _step = mecha_terminal::progress::step("going through the store");
    match command {
        StoreCommand::List { json: true } => {
            let packages: Value = store.packages().iter().map(package_json).collect();
            let homes: Value = store.homes().iter().map(home_json).collect();
            let kept: Value = store.kept_files().iter().map(|dir| dir.to_string_lossy()).collect();
            output::json(&json!({ "packages": packages, "homes": homes, "kept_files": kept }))
                .await?;
        }
        StoreCommand::List { json: false } => {
            let packages = section("packages", store.packages().iter().map(package_line));
            let mut text = packages + &section("homes", store.homes().iter().map(home_line));
            let kept = store.kept_files();
            if !kept.is_empty() {
                text += &section(
                    "files kept for a week",
                    kept.iter().map(|dir| dir.display().to_string()),
                );
            }
            output::result(text).await?;
        }
        StoreCommand::Prune { unused_for, all } => {
            let removed = store.prune(if all { Default::default() } else { unused_for });
            let removed = removed
                .map_err(|error| Failure::other(format!("cannot prune the store: {error}")))?;
            let lines =
                removed.iter().map(|package| format!("{} {}", package.name, package.version));
            output::result(section("removed", lines)).await?;
        }
        StoreCommand::MoveHome { from, to } => move_home(&store, &from, &to).await?,
        StoreCommand::RemoveHome { id } => {
            require_home(&store, &id, "`mecha-run store list` shows their ids")?;
            store
                .remove_home(&id)
                .map_err(|error| Failure::other(format!("cannot remove the home {id}: {error}")))?;
        }
    }
    Ok(Code::SUCCESS)
}

async fn move_home(store: &Store, from: &str, to: &str) -> Result<(), Failure> {
    require_home(store, from, "`mecha-run store list` shows their ids")?;
    require_home(store, to, "a server gets its home when it first starts, so start it once")?;
    if from == to {
        return Err(Failure::usage("a home cannot be moved to itself"));
    }
    let replaced = store
        .move_home(from, to)
        .map_err(|error| Failure::other(format!("cannot move the home {from}: {error}")))?;
    let mut text =
        format!("{to} now has the data of {from}; restart its server if it is running\n");
    if let Some(dir) = replaced {
        text += &format!("what it had before is in {}\n", inert_line(&dir.to_string_lossy()));
    }
    output::result(text).await
}

fn require_home(store: &Store, id: &str, help: &str) -> Result<(), Failure> {
    match store.has_home(id) {
        true => Ok(()),
        false => Err(Failure::usage(format!("there is no home {id:?}")).with_help(help)),
    }
}

fn section(title: &str, lines: impl Iterator<Item = String>) -> String {
    let body: String = lines.map(|line| format!("  {}\n", inert_line(&line))).collect();
    if body.is_empty() { format!("{title}: none\n") } else { format!("{title}:\n{body}") }
}

fn megabytes(bytes: u64) -> String {
    format!("{:>7.1} MB", bytes as f64 / 1e6)
}

fn package_line(package: &StoredPackage) -> String {
    let place = if package.platform == "native" { "" } else { ", for an image" };
    let used = match package
        .last_used
        .and_then(|time| time.elapsed().ok())
        .map_or(0, |idle| idle.as_secs() / 86_400)
    {
        0 => "used in the last day".to_owned(),
        days => format!("unused for {days} d"),
    };
    format!("{}  {} {} ({used}{place})", megabytes(package.bytes), package.name, package.version)
}

fn home_line(home: &StoredHome) -> String {
    let owner =
        home.owner.as_ref().map(|owner| format!(" ({})", owner.display())).unwrap_or_default();
    let credential = home.credential.as_ref().map(|it| format!(" for {it}")).unwrap_or_default();
    format!("{}  {}{owner}{credential}", megabytes(home.bytes), home.id)
}

fn package_json(package: &StoredPackage) -> Value {
    let last_used =
        package.last_used.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    json!({
        "ecosystem": package.ecosystem,
        "name": package.name,
        "version": package.version,
        "platform": package.platform,
        "path": package.dir.to_string_lossy(),
        "bytes": package.bytes,
        "last_used": last_used.map(|time| time.as_secs()),
    })
}

fn home_json(home: &StoredHome) -> Value {
    let owner = home.owner.as_ref().map(|owner| owner.to_string_lossy());
    json!({
        "id": home.id,
        "owner": owner,
        "credential": home.credential,
        "path": home.dir.to_string_lossy(),
        "bytes": home.bytes,
    })
}
