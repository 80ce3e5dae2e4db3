//! Who starts `mecha-run`, and in which groups.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use mecha_tests::{Passthrough, Scene, peers};

use crate::subtree::{Subtree, own_group};

pub(crate) const EVERY_LIMIT: [&str; 3] = ["--memory=256m", "--cpus=1", "--pids=64"];
const USER: u32 = 61_001;

pub(crate) struct Caller {
    scene: Scene,
    pub(crate) subtree: Option<Subtree>,
    program: PathBuf,
    user: Option<u32>,
}

impl Caller {
    /// Every caller who can set limits here. Where there is none, this checks the refusal.
    pub(crate) fn all() -> Vec<Self> {
        if peers::native().is_none() {
            return Vec::new();
        }
        let this = Self::new(Subtree::new());
        if this.subtree.is_some() {
            return [this].into_iter().chain(Self::other_user(true)).collect();
        }
        if own_group("pids").is_some() {
            this.is_refused_every_limit();
            return Vec::new();
        }
        let trial = this.run(&EVERY_LIMIT, &["echo", "started"]);
        if trial.code == Some(0) {
            return vec![this];
        }
        trial.refused("cannot be enforced");
        mecha_harness::skip("this host delegates no cgroup v2 group with every controller");
        Vec::new()
    }

    /// Those of [`Caller::all`] whose groups the test can look into.
    pub(crate) fn in_subtrees() -> Vec<Self> {
        if own_group("pids").is_none() {
            mecha_harness::skip("this host has no cgroup v1 controllers");
        }
        Self::all().into_iter().filter(|caller| caller.subtree.is_some()).collect()
    }

    fn new(subtree: Option<Subtree>) -> Self {
        Self { scene: Scene::new(), subtree, program: mecha_tests::mecha_run(), user: None }
    }

    /// A user without privileges, who may make groups only if they are `delegated`. It takes root.
    pub(crate) fn other_user(delegated: bool) -> Option<Self> {
        let subtree = rustix::process::geteuid().is_root().then(Subtree::new)??;
        let mut caller = Self::new(None);
        let give = |path: &std::path::Path| chown(path, Some(USER), Some(USER)).unwrap();
        for dir in subtree.dirs() {
            fs::set_permissions(dir, Permissions::from_mode(0o755)).unwrap();
            give(&dir.join("cgroup.procs"));
            if delegated {
                give(dir);
            }
        }
        let mecha_harness::Scene { root, home, workspace, .. } = &*caller.scene;
        [root, home, workspace].into_iter().for_each(|dir| give(dir));
        // The build directory may be closed to that user. A copy made by this process could still be
        // open in another test's fork when it is executed.
        let copy = root.join("mecha-run");
        assert!(Command::new("install").args([&caller.program, &copy]).status().unwrap().success());
        (caller.program, caller.subtree, caller.user) = (copy, Some(subtree), Some(USER));
        Some(caller)
    }

    pub(crate) fn subtree(&self) -> &Subtree {
        self.subtree.as_ref().unwrap()
    }

    fn command(&self, flags: &[&str], server: &[&str]) -> Command {
        let dirs = self.subtree.iter().flat_map(Subtree::dirs);
        let enter = dirs.map(|dir| format!("echo $$ > '{}/cgroup.procs'", dir.display()));
        let script = enter.chain(["exec \"$@\"".into()]).collect::<Vec<_>>().join(" && ");
        let mut command = self.scene.command("sh");
        command.args(["-c", &script, "sh"]).arg(&self.program).arg("--backend=native");
        command.args(flags).arg("--").args(server);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub(crate) fn run(&self, flags: &[&str], server: &[&str]) -> mecha_tests::Ran {
        mecha_tests::ran(&mut self.command(flags, server))
    }

    /// A server that has started, and lives until its input is closed.
    pub(crate) fn start(&self, flags: &[&str]) -> Child {
        let mut command = self.command(flags, &["sh", "-c", "echo started; exec cat"]);
        let mut launcher = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(launcher.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "started\n");
        launcher
    }

    pub(crate) fn is_refused_every_limit(&self) {
        assert_eq!(self.run(&[], &["echo", "started"]).ok(), "started", "the control must start");
        for limit in EVERY_LIMIT {
            let (flag, _) = limit.split_once('=').unwrap();
            let ran = self.run(&[limit], &["echo", "started"]);
            assert!(ran.err.contains("delegated"), "{ran:#?}");
            ran.refused(&format!("{flag} cannot be enforced"));
        }
    }
}
