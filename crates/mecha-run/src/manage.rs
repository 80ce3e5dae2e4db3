//! `mecha-run allow` and `revoke`: change a server's grants in its file, its pin and its gateways.

use std::path::{Component, Path};

use mecha::config::{Dialect, Loader};
use mecha::env::inert;
use mecha_adopt::{Amendment, Change, Flag, Inventory, Paths, PolicyFlag, Protection, Server};
use mecha_terminal::ask;

use crate::args::{ChangeFlags, GivenFlags};
use crate::failure::{Code, Failure};
use crate::{named, output, protect, target};

pub(crate) async fn allow(flags: ChangeFlags) -> Result<Code, Failure> {
    if flags.policy.0.is_empty() {
        return Err(Failure::usage(
            "`allow` needs a grant, such as `--allow-host HOST` or `--ro PATH`",
        )
        .with_help("`mecha-run log NAME --denied` shows what was stopped"));
    }
    let (server, given) = find(&flags)?;
    let is_unconfined = matches!(server.protection, Protection::Unprotected(_));
    if is_unconfined && server.dialect != Dialect::Mecha && (flags.yes || ask::is_possible()) {
        protect::before_allowing(&server, &flags, given.iter().map(argument).collect()).await?;
    }
    let (server, amendment) = propose(&flags, Change::Allow).await?;
    output::result(show(&server, &amendment, &amendment.idle)).await?;
    if !flags.yes {
        consent("Allow this?").await?;
    }
    store(amendment).await.map(|()| Code::SUCCESS)
}

pub(crate) async fn revoke(flags: ChangeFlags) -> Result<Code, Failure> {
    let is_all = flags.policy.0.is_empty();
    let change = |given| {
        if is_all { Change::RevokeAll(GivenFlags::all_names()) } else { Change::Revoke(given) }
    };
    let (server, amendment) = propose(&flags, change).await?;
    let kept = server.grants.iter().filter(|flag| is_all && !amendment.removed.contains(flag));
    output::result(show(&server, &amendment, &Vec::from_iter(kept.cloned()))).await?;
    if !flags.yes && flags.policy.0.iter().any(|given| given.flag.may_restrict()) {
        consent("That may let it do more. Take it away?").await?;
    } else if !flags.yes && is_all && !amendment.is_empty() && ask::is_possible() {
        consent("Take these away?").await?;
    }
    let name = &server.name;
    let absent = |flag| {
        Failure::other(format!("server {name:?} does not have `{flag}`"))
        .with_help("`mecha-run list` shows its flags; `--read-only`, `--hide` and `--no-workspace` narrow the default sandbox")
    };
    let inherited = |flag| {
        Failure::other(format!("server {name:?} still has `{flag}`, from the file's `[sandbox]`"))
        .with_help("all of its servers have that; remove it there, or set the key in this server's own `sandbox`")
    };
    let failures = Vec::from_iter(
        amendment.idle.iter().map(absent).chain(amendment.defaults.iter().map(inherited)),
    );
    store(amendment).await?;
    Ok(Failure::report_all(failures.iter()))
}

/// Lets the server `name` of the file `origin` reach `host`, as `allow --yes` would, once the
/// user has allowed that for the run in this process. It prints nothing.
pub(crate) async fn store_host(origin: &Path, name: &str, host: &str) -> Result<(), Failure> {
    mecha_config::parse_host(host).map_err(|error| Failure::usage(error.to_string()))?;
    let (loader, here) = (Loader::from_env(), target::working_directory()?);
    let server = Inventory::find(&loader, &here, name, Some(origin))?;
    let flag = PolicyFlag { flag: Flag::new("allow-host", host), repeats: true, path: None };
    let mut amendment = server.amend(&loader, &here, Change::Allow(vec![flag]))?;
    amendment.mark_in_force_here();
    Ok(amendment.store(named::definition).await.map(drop)?)
}

/// The server, and the flags with their paths as the user's shell means them.
fn find(flags: &ChangeFlags) -> Result<(Server, Vec<PolicyFlag>), Failure> {
    let (loader, here) = (Loader::from_env(), target::working_directory()?);
    let server = Inventory::find(&loader, &here, &flags.name, flags.origin.as_deref())?;
    let shell = Paths { base: here.clone(), home: std::env::home_dir(), is_portable: false };
    let mut given = flags.policy.0.clone();
    for path in given.iter_mut().flat_map(|flag| &mut flag.path) {
        *path = shell.read(&*path);
        if path.components().any(|part| part == Component::ParentDir) {
            *path = path.canonicalize().unwrap_or_else(|_| path.clone());
        }
    }
    Ok((server, given))
}

/// A flag as one argument, which means the same in any directory.
fn argument(PolicyFlag { flag, path, .. }: &PolicyFlag) -> String {
    let value = path.as_ref().map(|path| path.display().to_string()).or(flag.value.clone());
    format!("--{}{}", flag.name, value.map(|value| format!("={value}")).unwrap_or_default())
}

/// Works the change out, and refuses one with which the server would no longer start.
async fn propose(
    flags: &ChangeFlags,
    change: impl FnOnce(Vec<PolicyFlag>) -> Change,
) -> Result<(Server, Amendment), Failure> {
    let (loader, here) = (Loader::from_env(), target::working_directory()?);
    let (server, given) = find(flags)?;
    let amendment = server.amend(&loader, &here, change(given))?;
    if let (Some([now, _]), Protection::Protected) = (&amendment.launches, &server.protection) {
        now.take_variables()?;
    }
    amendment.check(named::definition).await?;
    Ok((server, amendment))
}

fn show(server: &Server, amendment: &Amendment, kept: &[Flag]) -> String {
    let lines = [(' ', kept), ('-', &amendment.removed[..]), ('+', &amendment.added[..])];
    let lines = lines
        .iter()
        .flat_map(|(sign, flags)| flags.iter().map(move |flag| format!("{sign} {flag}\n")));
    inert(&format!("{:?} in {}\n{}", server.name, server.place(), String::from_iter(lines)))
}

async fn consent(question: &str) -> Result<(), Failure> {
    if !ask::is_possible() {
        return Err(Failure::usage(
            "nothing was changed: that needs your yes, and there is no terminal to ask on",
        )
        .with_help("run it on a terminal, or add --yes"));
    }
    ask::confirm(question, false)
        .await
        .then_some(())
        .ok_or_else(|| Failure::other("nothing was changed"))
}

async fn store(amendment: Amendment) -> Result<(), Failure> {
    let stored = amendment.store(named::definition).await?;
    let saved = stored.backup.as_ref().map(|it| format!("Saved; the backup is {}\n", it.display()));
    let when = match stored.applied {
        _ if !stored.refused.is_empty() => "",
        0 if saved.is_none() => "Nothing was changed.\n",
        0 => "It holds from the server's next start.\n",
        _ => "It holds from the next call; the client needs no restart.\n",
    };
    output::result(inert(&(saved.unwrap_or_default() + when))).await?;
    for process in stored.silent {
        let note = format!(
            "the gateway in process {process} does not answer, and follows once it goes on"
        );
        output::message("note", &note);
    }
    let Some((process, why)) = stored.refused.first() else { return Ok(()) };
    Err(Failure::other(format!("the gateway in process {process} has not applied it: {why}"))
        .with_help("restart its client"))
}
