//! Everything that confines a server, in the order in which it runs.
//!
//! | process | file | job |
//! |---|---|---|
//! | monitor | [`monitor`] | enters the [`namespaces`], forks PID 1, and runs the seccomp [`supervisor`] |
//! | PID 1 | [`pid1`] | builds the [`root`], drops [`privileges`], installs [`seccomp`], starts the server |
//! | server | [`server`] | enters the [`landlock`] domain and executes the program |

pub(crate) mod bpf;
mod landlock;
pub(crate) mod monitor;
pub(crate) mod mount;
mod namespaces;
mod pid1;
mod privileges;
pub(crate) mod restrict;
mod root;
pub(crate) mod seccomp;
mod server;
mod supervisor;
pub(crate) mod sys;

/// The control socket to the launcher, which is the helper's standard input.
pub(crate) const CONTROL: std::os::fd::BorrowedFd<'static> = rustix::stdio::stdin();
