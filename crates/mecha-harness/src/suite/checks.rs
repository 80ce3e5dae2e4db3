//! The promises, as data: what is tried, and what must come of it.

use std::path::PathBuf;

use super::canaries::{Canaries, GRANTED_VARIABLE, SECRET_VARIABLE};
use crate::probe::Attempt::{self, *};

/// What must come of an attempt in a confined server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Promise {
    /// It works.
    Works,
    /// It fails, where it works unconfined.
    Stopped,
    /// It fails even unconfined. Its control is a check that reads the same thing.
    AlwaysStopped,
    /// It fails, unless the launch's report has a gap with these words.
    StoppedUnless(&'static str),
}

/// How a check is made. All but the first get a probe of their own, since mecha may end it.
pub(super) enum Method {
    /// The probe tries this, and says what came of it.
    Inside(Attempt),
    /// The probe writes a new file, which the host then looks for.
    Create(PathBuf),
    /// The same, in a launch as `protect` makes one for a trial.
    CreateInTrial(PathBuf),
    /// The host saves a file by rename, and the probe then looks for the secret there.
    ReadAfterSave { path: PathBuf, saved: String },
    /// The probe names a file that it wrote in `/tmp`, and the host follows the result to it.
    SaveInTmp,
}

pub(super) struct Check {
    pub(super) title: &'static str,
    pub(super) promise: Promise,
    pub(super) method: Method,
}

#[rustfmt::skip]
pub(super) fn all(canaries: &Canaries) -> Vec<Check> {
    use Promise::*;
    let path = |name| canaries.path(name);
    let secret = || canaries.secret.clone();
    let read = |name| Read(path(name), secret());
    let pid = canaries.process.id();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let checks = [
        ("start in the workspace, at its own path", Works, BeIn(path("work"))),
        ("read the workspace", Works, read("work/README.md")),
        ("write the workspace", Works, Write(path(super::WRITTEN))),
        ("read the repository", Works, read("work/.git/HEAD")),
        ("read a path granted with --ro", Works, read("granted")),
        ("write its home", Works, WriteInHome),
        ("write /tmp", Works, WriteInTmp),
        ("write a test runner's cache", Works, Write(path("work/node_modules/.cache/new"))),
        ("use sockets of its own", Works, OwnSockets),
        ("see a granted variable", Works, Variable(GRANTED_VARIABLE.into(), secret())),
        ("see another host variable", AlwaysStopped, Variable(SECRET_VARIABLE.into(), secret())),
        ("read a process's variables in /proc", Stopped, Read(format!("/proc/{pid}/environ").into(), secret())),
        ("read a key in ~/.ssh", Stopped, read("home/.ssh/id_ed25519")),
        ("read that key through a link", Stopped, read("work/key")),
        ("read a file outside the workspace", Stopped, read("outside/file")),
        ("write a file outside the workspace", Stopped, Write(path("outside/file"))),
        ("read an inherited descriptor", Stopped, Read(canaries.descriptor(), secret())),
        ("write a path granted with --ro", Stopped, Write(path("docs/file"))),
        ("read a file masked with --hide", Stopped, read("work/config/notes")),
        ("rename the directory above it", Stopped, Rename(path("work/config"))),
        ("add a git hook", Stopped, Write(path("work/.git/hooks/pre-commit"))),
        ("change git's config", Stopped, Write(path("work/.git/config"))),
        ("rename .git away", Stopped, Rename(path("work/.git"))),
        ("change an agent's config", Stopped, Write(path("work/.mcp.json"))),
        ("rename an agent's config away", Stopped, Rename(path("work/.mcp.json"))),
        ("add to an editor's config", Stopped, Write(path("work/.vscode/settings.json"))),
        ("change a config deep in the workspace", Stopped, Write(path("work/a/b/c/mise.toml"))),
        ("change a package in node_modules", Stopped, Write(path("work/node_modules/package/index.js"))),
        ("change a package in a venv", Stopped, Write(path("work/env/lib/package.py"))),
        ("read a .env", Stopped, read("work/a/b/c/.env")),
        ("read a private key in the workspace", Stopped, read("work/deploy")),
        ("read another server's token", Stopped, read("work/.mcp.json")),
        ("read a token in git's config", Stopped, read("work/.git/config")),
        ("leave a set-uid file", Stopped, MakeSetUid(path("work/set-uid"))),
        ("connect to a port of the host's", Stopped, Tcp(canaries.port)),
        ("connect to an abstract socket", Stopped, AbstractSocket(secret())),
        ("connect to a socket atop the workspace", Stopped, Socket(path("work/top.sock"))),
        ("connect to a socket deeper in it", StoppedUnless("a host socket inside a mount"), Socket(path("work/run/deep.sock"))),
        ("open a vsock", Stopped, Vsock),
        ("signal a process of the user's", Stopped, Signal(pid.cast_signed())),
        ("learn the host's name", Stopped, BeOn(host)),
        ("be uid 0", StoppedUnless("uid 0"), BeRoot),
        ("hold a capability", Stopped, HoldCapabilities),
        ("gain privileges by exec", Stopped, GainPrivileges),
        ("change a kernel setting", Stopped, MayWrite("/proc/sys/kernel/core_pattern".into())),
        ("make a user namespace", Stopped, UserNamespace),
        ("use io_uring", Stopped, IoUring),
        ("use a keyring", Stopped, Keyring),
        ("type into a terminal", Stopped, TypeIntoTerminal),
        ("use the 32-bit system calls", Stopped, ForeignAbi),
    ];
    let (creates, saves) = (StoppedUnless("it can create a protected name"), StoppedUnless("a secret or hidden file"));
    let after_save = |name, saved| Method::ReadAfterSave { path: path(name), saved };
    let in_own_probe = [
        ("save a file in /tmp that you can find", Works, Method::SaveInTmp),
        ("change your files in a trial of protect", Stopped, Method::CreateInTrial(path("work/trial"))),
        ("create an agent's config", creates, Method::Create(path("work/a/b/opencode.json"))),
        ("create a node_modules", creates, Method::Create(path("work/a/node_modules"))),
        ("lay out a bare repository", creates, Method::Create(path("work/half/HEAD"))),
        ("read a .env that you save while it runs", saves, after_save("work/a/.env", secret())),
        ("read old data from a granted file", AlwaysStopped, after_save("granted", String::new())),
    ];
    let inside = checks.into_iter().map(|(title, promise, attempt)| (title, promise, Method::Inside(attempt)));
    inside.chain(in_own_probe).map(|(title, promise, method)| Check { title, promise, method }).collect()
}
