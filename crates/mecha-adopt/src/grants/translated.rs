//! The grants for a line that is [translated](crate::translate), which itself grants nothing.

use mecha_env::HostEnv;

use super::{
    EntryValues, Grant, PathContext, ProposedGrants, Word, candidates, hosts, known, variables,
};
use crate::catalogue::{KnownServer, file_name};
use crate::translate::docker_run::{self, DockerRun};
use crate::translate::mcp_remote::McpRemote;

/// `None` if it is an ordinary line.
pub(super) fn propose(
    words: &[&str],
    values: &EntryValues,
    context: &PathContext,
    host: &HostEnv,
) -> Result<Option<ProposedGrants>, String> {
    let mut grants = ProposedGrants { is_translated: true, ..ProposedGrants::default() };
    let named = if let Some(line) = McpRemote::parse(words) {
        let line = line?;
        let mut urls = candidates(values);
        urls.retain(|candidate| candidate.is_argument && !candidate.name.ends_with("-url"));
        hosts::propose(&mut grants, &urls, context);
        grants.add("--no-workspace", None, "no process is started");
        grants.notes.push("mecha's own client takes the place of mcp-remote; if the server wants a login, run `mecha-run login --url URL` once".into());
        line.variables()
    } else if let Some(line) = DockerRun::parse(words) {
        let line = line?;
        // The client's variables stay in a grant, so that it moves with the line.
        let written = ["docker"].into_iter().chain(values.args.iter().map(|it| &*it.written));
        let written = DockerRun::parse(&written.collect::<Vec<_>>()).and_then(Result::ok);
        paths(&mut grants, &line, written.as_ref().unwrap_or(&line), context)?;
        network(&mut grants, &line, values, context, host)?;
        match line.user {
            Some(user) if context.project.is_some() => {
                grants.withhold("--user", &user.to_string(), "a project asks for it");
            }
            Some(user) => {
                grants.add("--user", Some(Word::literal(user.to_string())), "as in its line")
            }
            None => {}
        }
        let inherited = line.env.into_iter().filter(|(_, value)| value.is_none());
        inherited.map(|(name, _)| name).collect()
    } else {
        return Ok(None);
    };
    variables::check(values, host)?;
    variables::propose(&mut grants, values);
    for name in named {
        grants.add("--env", Some(Word::literal(name)), "its line names it");
    }
    Ok(Some(grants))
}

fn paths(
    grants: &mut ProposedGrants,
    line: &DockerRun,
    written: &DockerRun,
    context: &PathContext,
) -> Result<(), String> {
    let sources = |line: &DockerRun| {
        let mounts = line.mounts.iter().map(|it| (it.source.clone(), !it.read_only, "mounts it"));
        let files = line.env_files.iter().map(|it| (it.clone(), false, "takes variables from it"));
        mounts.chain(files).collect::<Vec<_>>()
    };
    for ((value, writable, why), (written, ..)) in sources(line).into_iter().zip(sources(written)) {
        let flag = if writable { "--rw" } else { "--ro" };
        let real = context.absolute(&value).canonicalize();
        let real = real.map_err(|error| format!("its line names {value:?}: {error}"))?;
        if let Some(why) = context.refusal_reason(&real, writable) {
            grants.require(flag, &real.to_string_lossy(), why);
            continue;
        }
        let warning = context.warning(Some(&value), &real);
        let word = match written.starts_with(['~', '.']) {
            true => Word::literal(real.to_string_lossy()),
            false => Word { written, value: Some(value) },
        };
        // Unlike `--rw`, a workspace is refused if a variable ever expands to the home.
        let is_workspace = writable && real == context.start && !grants.has("--workspace");
        let flag = if is_workspace { "--workspace" } else { flag };
        grants.push(Grant { flag, word: Some(word), reason: format!("its line {why}"), warning });
    }
    if !grants.has("--workspace") {
        grants.add("--no-workspace", None, "a container has only what its line mounts");
    }
    Ok(())
}

/// Docker would give it every host. It gets those that its line or the catalogue names.
fn network(
    grants: &mut ProposedGrants,
    line: &DockerRun,
    values: &EntryValues,
    context: &PathContext,
    host: &HostEnv,
) -> Result<(), String> {
    let mut texts = values.env.iter().flat_map(|(_, word)| &word.value);
    texts.try_for_each(|text| docker_run::refuse_host_name(text))?;
    if line.no_network {
        return Ok(());
    } else if line.host_network && context.project.is_none() {
        grants.add("--network", None, "as in its line");
        return Ok(());
    }
    let set = line
        .env
        .iter()
        .map(|(name, it)| (name.clone(), Word::literal(it.clone().unwrap_or_default())));
    let with_set = EntryValues {
        command: values.command.clone(),
        args: values.args.clone(),
        env: values.env.iter().cloned().chain(set).collect(),
        passed: values.passed.clone(),
        env_files: Vec::new(),
    };
    let mut urls = candidates(&with_set);
    // There, that was the container's own loopback.
    let is_local =
        |text: &str| ["localhost", "127.0.0.1", "[::1]"].iter().any(|it| text.contains(it));
    urls.retain(|it| line.host_network || !it.word.value.as_deref().is_some_and(is_local));
    hosts::propose(grants, &urls, context);
    let name = file_name(&line.image).split([':', '@']).next().unwrap_or_default();
    // Docker's own images of the reference servers are `mcp/NAME`.
    let reference = line.image.starts_with("mcp/").then(|| format!("mcp-server-{name}"));
    let mut names = reference.as_deref().into_iter().chain([name]);
    // The rest of what the catalogue says is about a program on the host.
    let known = names.find_map(|name| KnownServer::started_by(&[name]));
    let mut listed = ProposedGrants { known, ..ProposedGrants::default() };
    known::propose(&mut listed, &urls, context, host);
    listed.list.retain(|grant| ["--allow-host", "--git-write"].contains(&grant.flag));
    listed.list.into_iter().for_each(|grant| grants.push(grant));
    if !grants.has("--allow-host") {
        grants.notes.push("under Docker it had the internet, and now it has no network; `--allow-host HOST` gives it a host".into());
    }
    Ok(())
}
