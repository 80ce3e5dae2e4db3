//! `mecha-run allow` and `revoke`: change a server's grants in its file, its pin and its gateways.

use std::path::{Component, Path};

use mecha::config::{Definition, Dialect, Loader, Snapshot};
use mecha::env::inert;
use mecha::sandbox::Sandbox;
use mecha::trust;
use mecha_adopt::{Amendment, Change, Flag, Inventory, Paths, PolicyFlag, Protection, Server};
use mecha_terminal::ask;

use crate::args::{ChangeFlags, GivenFlags};
use crate::failure::{Code, Failure};
use crate::target::{self, Target};
use crate::{named, output, protect};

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
    output::result(apply(&server, amendment).await?).await.map(|()| Code::SUCCESS)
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
    // Even if the file lacks it, a gateway that read an earlier one may have it.
    output::result(apply(&server, amendment).await?).await?;
    Ok(Failure::report_all(failures.iter()))
}

/// Lets the server `name` of the file `origin` reach `host`, as `allow --yes` would. It prints nothing.
pub(crate) async fn store_host(origin: &Path, name: &str, host: &str) -> Result<(), Failure> {
    mecha_config::parse_host(host).map_err(|error| Failure::usage(error.to_string()))?;
    let (loader, here) = (Loader::from_env(), target::working_directory()?);
    let server = Inventory::find(&loader, &here, name, Some(origin))?;
    let flag = PolicyFlag { flag: Flag::new("allow-host", host), repeats: true, path: None };
    let amendment = server.amend(&loader, &here, Change::Allow(vec![flag]))?;
    apply(&server, amendment).await.map(drop)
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
        named::take_variables(now)?;
    }
    let start = amendment.launches.as_ref().map(|[now, _]| &now.directory);
    let start = start.or(server.project.as_ref()).unwrap_or(&here);
    let plan = async |definition: Result<Definition, Failure>| {
        let Definition { server, sandbox, .. } = definition?;
        Ok::<_, Failure>(Sandbox::new(sandbox).plan(&server, start).await.map(drop)?)
    };
    if let Some([before, after]) = definitions(&loader, &server, &amendment)
        && !amendment.added.is_empty()
        && let Err(failure) = plan(after).await
        && plan(before).await.is_ok()
    {
        return Err(Failure::usage(format!("nothing was changed: {}", failure.message)));
    }
    Ok((server, amendment))
}

/// The server before and after, unless only its client can tell.
fn definitions(
    loader: &Loader,
    server: &Server,
    amendment: &Amendment,
) -> Option<[Result<Definition, Failure>; 2]> {
    let missing = || Failure::usage(format!("there is no server {:?}", server.name));
    if server.dialect == Dialect::Mecha {
        let read = |file: &Snapshot| {
            let mut entries =
                loader.clone().dialect(Dialect::Mecha).parse(file)?.entries.into_iter();
            Ok(entries.find(|entry| entry.name == server.name).ok_or_else(missing)?.definition?)
        };
        return Some(amendment.files.each_ref().map(read));
    }
    let read = |launch| named::of_launch(launch)?.definitions().next().cloned().ok_or_else(missing);
    Some(amendment.launches.as_ref()?.each_ref().map(read))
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

/// Writes the file, updates the trust and the pin, and tells the gateways. Gives a report of that.
async fn apply(server: &Server, mut amendment: Amendment) -> Result<String, Failure> {
    let loader = Loader::from_env();
    let (state, mut report) = (target::state_dir(&loader)?, String::new());
    if !amendment.is_empty() {
        let state = state.clone();
        // It may wait for a lock, and a gateway must go on meanwhile.
        let commit = tokio::task::spawn_blocking(move || (amendment.commit(&state), amendment));
        let (backup, committed) =
            commit.await.map_err(|error| Failure::other(error.to_string()))?;
        (report, amendment) = (format!("Saved; the backup is {}\n", backup?.display()), committed);
    }
    // Before the rest, so that no failure of that leaves a revoked grant in use.
    let (mut told, mut missed) = (0, Vec::new());
    for (pid, reply) in amendment.notice.send(&state).await {
        let gateway = format!("the gateway in process {}", pid.as_raw_nonzero());
        match reply {
            Some(Ok(has_it)) => told += usize::from(has_it),
            Some(Err(why)) => missed.push(format!("{gateway} has not applied it: {why}")),
            // It may well have other servers.
            None => {
                report += &format!(
                    "No answer from {gateway}; if it is suspended, it follows when it goes on.\n"
                )
            }
        }
    }
    // A gateway has updated its entry's pin, and knows the client's variables better.
    if !amendment.is_empty() && (told == 0 || server.dialect == Dialect::Mecha) {
        record(&loader, server, &amendment)?;
    }
    if !missed.is_empty() {
        return Err(Failure::other(format!("the file has the change, but {}", missed.join("; ")))
            .with_help("restart its client"));
    }
    report += match told {
        0 if amendment.is_empty() => "Nothing was changed.\n",
        0 => "It holds from the server's next start.\n",
        _ => "It holds from the next call; the client needs no restart.\n",
    };
    Ok(inert(&report))
}

/// The user has seen this change and no other, so only this one is trusted and pinned.
fn record(loader: &Loader, server: &Server, amendment: &Amendment) -> Result<(), Failure> {
    if let Some([before, after]) = &amendment.launches {
        let (Ok(before), Ok(mut after)) = (named::of_launch(before), named::of_launch(after))
        else {
            return Ok(());
        };
        return repin(&before, &mut after);
    }
    let Some([Ok(before), Ok(after)]) = definitions(loader, server, amendment) else {
        return Ok(());
    };
    let [old, new] = &amendment.files;
    trust::accept_edit(loader, old, new)?;
    if before.pin.is_some() {
        trust::update_lock(loader, new, |lock| {
            if let Some(pin) =
                lock.configs.get_mut(&new.name()).and_then(|pins| pins.get_mut(&server.name))
            {
                mecha_pins::regrant(pin, &before, &after);
            }
        })?;
    }
    Ok(())
}

/// Gives the pins of `after` the change of grants since `before`, and stores that of a command.
pub(crate) fn repin(before: &Target, after: &mut Target) -> Result<(), Failure> {
    let enabled = after.file.entries.iter_mut().filter(|entry| entry.enabled);
    for (old, new) in before.definitions().zip(enabled.flat_map(|entry| &mut entry.definition)) {
        let Some(mut pin) = new.pin.clone() else { continue };
        mecha_pins::regrant(&mut pin, old, new);
        if after.sources.is_empty() && new.pin.as_ref() != Some(&pin) {
            trust::save_command_pin(&after.loader, new, &after.here, pin.clone())?;
        }
        new.set_pin(Some(pin));
    }
    Ok(())
}
