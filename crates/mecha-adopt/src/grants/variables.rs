//! An entry's variables. The client sets them for `mecha-run`, which passes them on by name.

use std::path::PathBuf;

use mecha_env::HostEnv;

use super::{EntryValues, ProposedGrants, Word};

/// The variables that locate the user's home and mecha's directories, with their defaults in the home.
pub(crate) const DIRECTORIES: [(&str, &str); 5] = [
    ("HOME", ""),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

/// Prefixes of names that load code into `mecha-run`, or choose what confines the server.
const LAUNCHER_PREFIXES: [&str; 6] =
    ["LD_", "DYLD_", "GCONV_PATH", "DOCKER_", "CONTAINER_HOST", "MECHA_"];

/// Prefixes of names that choose what `mecha-run` fetches a package with, from where and with
/// which of the user's credentials, or what it mounts for a runtime.
const DOWNLOAD_PREFIXES: [&str; 22] = [
    "ASDF_",
    "CURL_",
    "DBUS_",
    "GIT_ALLOW_",
    "GIT_CONFIG",
    "GIT_SS",
    "GLIBC_",
    "MISE_",
    "NETRC",
    "NODE_EXTRA_",
    "NODE_OPTIONS",
    "NODE_TLS_",
    "NPM_",
    "PIPX_",
    "PIP_",
    "PYENV_",
    "PYTHONUSERBASE",
    "REQUESTS_",
    "SSL_",
    "TMPDIR",
    "UV_",
    "XDG_",
];

/// A shorter value is no real token, and may have no stand-in.
const MIN_TOKEN_BYTES: usize = 16;

/// Refuses a variable that would change `mecha-run` itself, which runs outside the sandbox.
pub(super) fn check(values: &EntryValues, host: &HostEnv) -> Result<(), String> {
    for (name, word) in values.env.iter().chain(&values.passed) {
        let is_unsafe = match DIRECTORIES.iter().find(|(variable, _)| variable == name) {
            Some((_, default)) => {
                let home = host.get("HOME").map(PathBuf::from);
                let own =
                    host.text(name).map(PathBuf::from).or(home.map(|home| home.join(default)));
                // One that is only handed over, and not set here, moves nothing.
                let is_unset = word.value.is_none()
                    && values.env_files.is_empty()
                    && !values.env.iter().any(|(set, _)| set == name);
                !is_unset && word.value.as_ref().map(PathBuf::from) != own
            }
            None => LAUNCHER_PREFIXES.iter().any(|start| name.starts_with(start)),
        };
        if is_unsafe {
            return Err(format!(
                "its {name} would also act on mecha-run, outside the sandbox\n \
                 help: remove it, protect the entry, and if the server needs it put `--env {name}=VALUE` before the `--`"
            ));
        }
    }
    Ok(())
}

pub(super) fn propose(grants: &mut ProposedGrants, values: &EntryValues) {
    let has_proxy = grants.has("--allow-host");
    let secret = propose_secret(grants, values);
    let sources = [(&values.env, "set in the entry"), (&values.passed, "the client hands it over")];
    for (variables, reason) in sources {
        for (name, _) in variables {
            if is_proxy(name) && has_proxy {
                grants
                    .notes
                    .push(format!("mecha's proxy follows {name}, and the server is not given it"));
            } else if DIRECTORIES.iter().any(|(variable, _)| variable == name) {
                grants
                    .notes
                    .push(format!("{name} is not passed on: the server has a private home"));
            } else if name != "PATH" && Some(name) != secret {
                grants.add("--env", Some(Word::literal(name)), reason);
            }
        }
    }
    if let Some(known) = grants.known {
        for name in known.variables.iter().filter(|name| Some(*name) != secret) {
            grants.add(
                "--env",
                Some(Word::literal(name)),
                format!("if the client has it; {}", known.source()),
            );
        }
    }
}

/// Gives a stand-in for the token of a known server, and returns that variable. An entry that
/// names a host of its own may send the token there, which was never tried.
fn propose_secret(grants: &mut ProposedGrants, values: &EntryValues) -> Option<&'static String> {
    let known = grants.known?;
    let name = known.secret.as_ref()?;
    let (_, word) = values.env.iter().find(|(set, _)| set == name)?;
    let is_usual = |host: &String| known.hosts.iter().any(|it| *host == format!("{it}:443"));
    let is_token = word.value.as_ref().is_none_or(|value| value.len() >= MIN_TOKEN_BYTES);
    if !is_token || !grants.named_hosts.iter().all(is_usual) {
        return None;
    }
    for host in &known.hosts {
        grants.add("--secret", Some(Word::literal(format!("{name}@{host}"))), known.source());
    }
    Some(name)
}

/// Whether its value is about the launch, and so names nothing that the server needs.
pub(super) fn is_for_the_launcher(name: &str) -> bool {
    name == "PATH" || is_proxy(name) || DIRECTORIES.iter().any(|(variable, _)| *variable == name)
}

/// Whether it affects what fetches a package, or from where.
pub(crate) fn affects_downloads(name: &str) -> bool {
    let starts =
        ["NPM_", "NODE_", "UV_", "PIP_", "PIPX_", "PYTHON", "GIT_", "SSL_", "CURL_", "REQUESTS_"];
    is_for_the_launcher(name)
        || starts.iter().any(|start| name.to_ascii_uppercase().starts_with(start))
}

/// Whether `mecha-run` itself may obey it, so that only the user may set it.
pub(crate) fn affects_launcher(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    is_for_the_launcher(name)
        || name == "PREFIX"
        || LAUNCHER_PREFIXES.iter().chain(&DOWNLOAD_PREFIXES).any(|start| upper.starts_with(start))
}

fn is_proxy(name: &str) -> bool {
    mecha_env::PROXY_VARIABLES.iter().any(|proxy| proxy.eq_ignore_ascii_case(name))
}
