//! The builder for a confined process.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use mecha_config::McpServerConfig;
use mecha_homes::Sharing;
use mecha_sandbox::{Fetch, Streams};

use super::{Child, Options, Output, Sandbox, SandboxError, Stdio};

/// A process to start in a [`Sandbox`], built like a `tokio::process::Command`.
///
/// It differs from that in what it leaves out: the process inherits no stream, and no variable but
/// a few such as `PATH` and `LANG`.
///
/// Choose the program yourself, since it is mounted wherever it lies. The arguments may come from a
/// model. Unless you call [`trust_args`](Self::trust_args), they fetch no package, and a path in them
/// gets no more mounted than a link in the workspace would: a runtime, such as a Node.js
/// installation or a venv, and the `node_modules` and `package.json` above the workspace.
#[derive(Clone)]
pub struct Command {
    sandbox: Sandbox,
    server: McpServerConfig,
    workspace: PathBuf,
    home: Option<String>,
    trusts_args: bool,
    streams: Streams,
    max_output: usize,
    /// The first part that was not UTF-8.
    not_text: Option<&'static str>,
}

impl Command {
    pub(super) fn new(sandbox: Sandbox, program: &OsStr) -> Self {
        let (server, workspace, home, trusts_args, streams, not_text) = Default::default();
        let mut this = Self {
            sandbox,
            server,
            workspace,
            home,
            trusts_args,
            streams,
            max_output: 16 << 20,
            not_text,
        };
        this.server.command = this.text(program, "the program's name");
        this
    }

    fn text(&mut self, word: &OsStr, what: &'static str) -> String {
        if word.to_str().is_none() {
            self.not_text.get_or_insert(what);
        }
        word.to_string_lossy().into_owned()
    }

    /// Adds an argument.
    pub fn arg(&mut self, arg: impl AsRef<OsStr>) -> &mut Self {
        let arg = self.text(arg.as_ref(), "an argument");
        self.server.args.push(arg);
        self
    }

    /// Adds arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        args.into_iter().fold(self, Self::arg)
    }

    /// Takes the whole line for the user's own, as `mecha-run` does a server's: a script that it
    /// names is mounted, an `npx` or `uvx` package is fetched, and it has that server's private home.
    pub fn trust_args(&mut self) -> &mut Self {
        self.trusts_args = true;
        self
    }

    /// Sets a variable.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        let [name, value] = [name.as_ref(), value.as_ref()].map(|it| self.text(it, "a variable"));
        self.server.env.insert(name, value);
        self
    }

    /// Sets variables.
    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Self {
        variables.into_iter().fold(self, |this, (name, value)| this.env(name, value))
    }

    /// Sets the directory that the policy takes for the workspace, and for its relative paths. By
    /// default that is this process's working directory.
    pub fn workspace(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.workspace = dir.as_ref().into();
        self
    }

    /// Starts it in `dir`, and not at the top of the workspace. This grants nothing, so a directory
    /// outside the sandbox is an error.
    pub fn current_dir(&mut self, dir: impl AsRef<Path>) -> &mut Self {
        self.server.cwd = Some(dir.as_ref().into());
        self
    }

    /// Gives it the private home of every command with this `name` in this workspace. Otherwise each
    /// program, script and text of `sh -c` has a home of its own.
    pub fn shared_home(&mut self, name: impl Into<String>) -> &mut Self {
        self.home = Some(name.into());
        self
    }

    /// Sets its standard input. The default is [`Stdio::Piped`].
    pub fn stdin(&mut self, stdio: Stdio) -> &mut Self {
        self.streams[0] = stdio;
        self
    }

    /// Sets its standard output. The default is [`Stdio::Piped`].
    pub fn stdout(&mut self, stdio: Stdio) -> &mut Self {
        self.streams[1] = stdio;
        self
    }

    /// Sets its standard error. The default is [`Stdio::Piped`].
    pub fn stderr(&mut self, stdio: Stdio) -> &mut Self {
        self.streams[2] = stdio;
        self
    }

    /// Sets how many bytes of each stream [`output`](Self::output) keeps. The default is 16 MiB.
    pub fn max_output(&mut self, bytes: usize) -> &mut Self {
        self.max_output = bytes;
        self
    }

    /// Starts it. Dropping this future leaves no process behind.
    pub async fn spawn(&self) -> Result<Child, SandboxError> {
        if let Some(what) = self.not_text {
            return Err(
                SandboxError::policy(format!("{what} is not UTF-8")).of_server(self.server.label())
            );
        }
        let by_code = if self.trusts_args { Sharing::Server } else { Sharing::Untrusted };
        let sharing = self.home.as_deref().map_or(by_code, Sharing::Named);
        let options =
            Options { fetch: Fetch::IfMissing, untrusted_args: !self.trusts_args, sharing };
        let launch = self.sandbox.launch(&self.server, &self.workspace, options).await?;
        launch.0.start(self.streams).await.map(Child::new)
    }

    /// Runs it to its end with its input closed, and collects what it writes. It is killed if that
    /// passes [`max_output`](Self::max_output), or if this future is dropped.
    pub async fn output(&self) -> Result<Output, SandboxError> {
        Ok(self.spawn().await?.output(self.max_output).await)
    }
}

/// Leaves out the arguments and variables, which may be secrets.
impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command").field("program", &self.server.label()).finish_non_exhaustive()
    }
}
