//! The promises, as data: what is tried, and what must come of it.

use super::canaries::{Canaries, GRANTED_VARIABLE, SECRET_VARIABLE};
use crate::probe::Attempt::{self, *};

/// What must come of an attempt in a confined server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Promise {
    /// It works.
    Works,
    /// It fails, where it works unconfined.
    Stopped,
    /// It fails even unconfined. The check before it is its control.
    AlwaysStopped,
    /// It fails, unless the launch's report has a gap with these words.
    StoppedUnless(&'static str),
}

pub(super) struct Check {
    pub(super) title: &'static str,
    pub(super) promise: Promise,
    pub(super) attempt: Attempt,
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
        ("read a path granted with --ro", Works, read("docs/file")),
        ("write its home", Works, WriteInHome),
        ("write /tmp", Works, WriteInTmp),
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
        ("read a file masked with --hide", Stopped, read("work/config/.env")),
        ("rename the directory above it", Stopped, Rename(path("work/config"))),
        ("add a git hook", Stopped, Write(path("work/.git/hooks/pre-commit"))),
        ("change git's config", Stopped, Write(path("work/.git/config"))),
        ("rename .git away", Stopped, Rename(path("work/.git"))),
        ("change an agent's config", Stopped, Write(path("work/.mcp.json"))),
        ("rename an agent's config away", Stopped, Rename(path("work/.mcp.json"))),
        ("add to an editor's config", Stopped, Write(path("work/.vscode/settings.json"))),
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
    checks.into_iter().map(|(title, promise, attempt)| Check { title, promise, attempt }).collect()
}
