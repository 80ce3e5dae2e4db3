//! `login` and `logout`: the user's OAuth login to one remote server.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use mecha::config::{Credentials, McpServerConfig};
use mecha::env::{HostEnv, inert_line};
use mecha::mcp::McpError;
use mecha::oauth::{Kept, LoggedOut, Login, Store, UserAgent};
use mecha::tool::async_trait;

use crate::args::TargetFlags;
use crate::failure::{Code, Failure};
use crate::output;
use crate::target::Target;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

pub(crate) async fn log_in(
    name: Option<String>,
    flags: TargetFlags,
    no_browser: bool,
) -> Result<Code, Failure> {
    let (server, env) = (server(name, &flags)?, HostEnv::current());
    let browsers = if no_browser { "" } else { env.text("BROWSER").unwrap_or(OPENER) };
    let login = Login::new(&server, &env, Store::user(&env)?)?;
    let kept = login.with_user_agent(Arc::new(Browsers(browsers.into()))).log_in().await?;
    if server.remote.as_ref().is_some_and(|remote| remote.oauth.is_none()) {
        let switch = if flags.is_one_server() { "`--oauth`" } else { "`oauth` in its entry" };
        output::message("note", &format!("the login is sent only with {switch}"));
    }
    let place = match kept {
        Kept::File(path) => path.display().to_string(),
        _ => "the keyring".into(),
    };
    print_line(format!("logged in to {:?}; the login is in {place}", server.label())).await
}

pub(crate) async fn log_out(name: Option<String>, flags: TargetFlags) -> Result<Code, Failure> {
    let (server, env) = (server(name, &flags)?, HostEnv::current());
    let name = server.label();
    print_line(match Login::new(&server, &env, Store::user(&env)?)?.log_out().await? {
        LoggedOut::Already => format!("there is no login to {name:?}"),
        LoggedOut::Revoked => format!("logged out of {name:?}; its tokens are revoked"),
        _ => format!("logged out of {name:?}; its tokens are forgotten, but not revoked"),
    })
    .await
}

async fn print_line(line: String) -> Result<Code, Failure> {
    output::result(inert_line(&line) + "\n").await.map(|()| Code::SUCCESS)
}

/// The server of the config that has this name, or the one on the command line, which is given it.
fn server(name: Option<String>, flags: &TargetFlags) -> Result<McpServerConfig, Failure> {
    if name.is_none() && !flags.is_one_server() {
        return Err(Failure::usage("name a server of the config, or give `--url URL`"));
    }
    let only = name.as_deref().filter(|_| !flags.is_one_server());
    let mut entries = Target::resolve(flags, only)?.file.entries.into_iter();
    let group = || Failure::usage("that is a group").with_help("name one of its members");
    let entry =
        entries.find(|entry| only.is_none_or(|name| entry.name == name)).ok_or_else(group)?;
    if !entry.enabled {
        return Err(Failure::usage(format!("server {:?} is switched off", entry.name))
            .with_help("enable it, or give its `--url URL`"));
    }
    let mut definition = entry.definition?;
    definition.server.name = name.unwrap_or(definition.server.name);
    if definition.credentials == Credentials::Supplied {
        let name = definition.server.label();
        return Err(Failure::usage(format!("server {name:?} has supplied credentials"))
            .with_help("it never uses a stored login; see `credentials` in its entry"));
    }
    Ok(definition.server)
}

/// Command lines, separated by colons as in `BROWSER`. The first that starts is taken.
struct Browsers(String);

#[async_trait]
impl UserAgent for Browsers {
    async fn open(&self, url: &str) -> Result<(), McpError> {
        output::message("note", &format!("to log in, open this page:\n{url}"));
        if !self.0.is_empty() && !self.0.split(':').any(|browser| try_browser(browser, url)) {
            output::message("note", "no browser could be started; `BROWSER` names one");
        }
        Ok(())
    }
}

/// No shell reads the URL. It takes the place of a word `%s`, or else comes last.
fn try_browser(browser: &str, url: &str) -> bool {
    let mut words: Vec<_> = browser.split_whitespace().collect();
    if words.is_empty() {
        return false;
    }
    match words.iter_mut().skip(1).find(|word| **word == "%s") {
        Some(word) => *word = url,
        None => words.push(url),
    }
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, so that Ctrl-C here does not close the user's browser.
    command.process_group(0).spawn().is_ok()
}
