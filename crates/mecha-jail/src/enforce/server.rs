//! The server's process, from the fork to `execve`.

use std::convert::Infallible;
use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;

use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::{mount, sys};
use crate::context::{Call, During, SysResult};
use crate::{SetupError, Spec, Step};

/// Starts the program under the Landlock `ruleset`, and returns once it has been executed.
pub(super) fn start(
    spec: &Spec,
    streams: [OwnedFd; 3],
    ruleset: Option<OwnedFd>,
) -> Result<Pid, SetupError> {
    let args = spec.args.iter().map(String::as_bytes);
    let argv = c_strings(spec, [spec.program.as_bytes()].into_iter().chain(args))?;
    let env = spec.env.iter().map(|(name, value)| [name.as_bytes(), value.as_bytes()].join(&b'='));
    let env = c_strings(spec, env)?;
    let exec = || -> Result<Infallible, SetupError> {
        // In a new session it has no controlling terminal.
        rustix::process::setsid().call("setsid").during(Step::Fork)?;
        redirect(&streams).during(Step::Streams)?;
        rustix::process::chdir(&spec.cwd).call("chdir").during_on(Step::Directory, &spec.cwd)?;
        // PID 1 stays outside the Landlock domain, which puts it further out of the server's reach.
        ruleset.as_ref().map(sys::landlock_restrict_self).transpose().during(Step::Landlock)?;
        let _cannot_fail = nix::sys::signal::SigSet::empty().thread_set_mask();
        // Unlike `execvp`, this never falls back to a shell.
        let failed = nix::unistd::execve(&argv[0], &argv, &env);
        failed.call("execve").during_on(Step::Exec, &spec.program)
    };
    let mut failure = None;
    let child = sys::vfork(|| {
        failure = exec().err();
        sys::exit(127)
    });
    failure.map_or(child.during(Step::Fork), Err)
}

/// Sets the standard streams, which also closes the control socket. `execve` closes the rest.
fn redirect(streams: &[OwnedFd; 3]) -> SysResult {
    for stream in streams {
        // With a directory of the host's, the server could open paths outside its root.
        if mount::file_type(stream)? == FileType::Directory {
            return Err(Errno::ISDIR).call("fstat");
        }
    }
    let [input, output, error] = streams;
    dup2_stdin(input).and(dup2_stdout(output)).and(dup2_stderr(error)).call("dup2")
}

fn c_strings(
    spec: &Spec,
    words: impl Iterator<Item = impl Into<Vec<u8>>>,
) -> Result<Vec<CString>, SetupError> {
    let strings: Result<_, _> = words.map(CString::new).collect();
    strings.call("execve").during_on(Step::Exec, &spec.program)
}
