//! Plans from made-up facts.

use std::path::{Path, PathBuf};

use mecha_config::{McpServerConfig, SandboxConfig, User};
use mecha_homes::{Line, PrivateHome};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::tree::{Rank, Tree, View};
use super::{Mount, MountKind, Plan, Planner};
use crate::backend::native::Native;
use crate::backend::{FileSystem, Platform, Probed};
use crate::host::{Caller, Granted, Paths};
use crate::{Fetch, Files, Host, Program, Request};

fn plan() -> Plan {
    let user = User { uid: 0, gid: 0 };
    let workspace = Granted {
        path: "/home/u/work".into(),
        writable: true,
        is_dir: true,
        is_socket: false,
        owner: user,
        opens: Default::default(),
    };
    let mut program = Program::default();
    program.cwd = Some(workspace.path.clone());
    program.installation.mounts =
        ["/home/u/.nvm/v22", "/usr/lib/node"].map(|path| (path.into(), "a runtime".into())).into();
    program.installation.hidden = vec!["/home/u/.nvm/v22/etc/npmrc".into()];
    program.installation.start.args = server().args;
    let host = Host {
        env: [("PATH", "/bin"), ("HOME", "/home/u"), ("TOKEN", "s3cret")].into_iter().collect(),
        caller: Caller { user, home: Some("/home/u".into()), ..Caller::default() },
        paths: Paths {
            workspace: Some(workspace),
            hidden: vec!["/home/u/work/config/.env".into()],
            data_dir: Some("/home/u/.local/share/mecha".into()),
            ..Paths::default()
        },
        roots: None,
    };
    let files = Files {
        system: vec![Mount::bind("/usr", false, "a system directory")],
        protected: vec![Mount::new("/home/u/work/.git", MountKind::Protected, "the repository")],
        home: Some(home(&server(), "/home/u/work")),
        ..Files::default()
    };
    let platform =
        Platform { file_system: FileSystem::Host, landlock_abi: Some(9), ..Platform::default() };
    let probed = Probed { backend: std::sync::Arc::new(Native::default()), platform };
    let (policy, server, events) = (&SandboxConfig::default(), &server(), &Default::default());
    let request = Request { policy, server, host: &host, events, fetch: Fetch::Never };
    Planner::new(request, &probed).unwrap().plan(&program, &files).unwrap()
}

fn home(server: &McpServerConfig, workspace: &str) -> PrivateHome {
    let dir = Some(Path::new(workspace));
    let (env, executables) = (&Default::default(), Default::default());
    let line = Line {
        server,
        sharing: mecha_homes::Sharing::Server,
        image: "",
        package: None,
        workspace: dir,
        given: dir,
        cwd: dir,
        env,
        executables,
    };
    PrivateHome::of(&line, None, "/data".as_ref())
}

fn server() -> McpServerConfig {
    McpServerConfig {
        command: "notes".into(),
        args: vec!["--key=secret".into()],
        ..Default::default()
    }
}

#[test]
fn the_default_plan_has_the_workspace_and_the_runtime_and_no_more() {
    let plan = plan();
    let line = |mount: &Mount| format!("{} {}\n", mount.kind.name(), mount.path.display());
    insta::assert_snapshot!(plan.mounts.iter().map(line).collect::<String>(), @"
    dev /dev
    tmpfs /dev/shm
    generated /etc/group
    generated /etc/hostname
    generated /etc/hosts
    generated /etc/nsswitch.conf
    generated /etc/passwd
    ro /home/u/.nvm/v22
    hidden /home/u/.nvm/v22/etc/npmrc
    rw /home/u/work
    protected /home/u/work/.git
    pinned /home/u/work/config
    hidden /home/u/work/config/.env
    generated /mecha/gitconfig
    generated /mecha/gitignore
    rw /mecha/home
    proc /proc
    rw /tmp
    ro /usr
    ");
    assert_eq!(plan.user, Some(User { uid: 1000, gid: 1000 }));
    assert!(!["s3cret", "=secret"].iter().any(|it| format!("{plan:?}").contains(it)));
}

/// Users' data is found by these names.
#[test]
fn a_home_keeps_its_name() {
    let name = |server: &McpServerConfig, workspace: &str| home(server, workspace).path();
    let old = home(&server(), "/w").old_ids_at(Some("/w".as_ref()));
    assert_eq!(old[0], "notes-a5f46b6103cc9acfe3d27e9ae749d85c");
    let configured = McpServerConfig {
        name: "my/notes".into(),
        origin: Some("/etc/mecha.toml".into()),
        ..server()
    };
    insta::assert_snapshot!(name(&server(), "/w").display(), @"/data/homes/v1/notes-cc90955d04a65c1018354cb412bfe668/home");
    insta::assert_snapshot!(name(&configured, "/w").display(), @"/data/homes/v1/my-notes-086557238002a9c44c9b49eeb926138a/home");
    let changed = McpServerConfig { command: "newer".into(), ..configured.clone() };
    assert_eq!(name(&changed, "/elsewhere"), name(&configured, "/w"));
    assert_ne!(
        name(&McpServerConfig { name: "other".into(), ..server() }, "/w"),
        name(&server(), "/w")
    );
}

fn path() -> impl Strategy<Value = PathBuf> {
    prop::collection::vec(prop::sample::select(&["a", "b"][..]), 1..5)
        .prop_map(|parts| Path::new("/").join(parts.join("/")))
}

fn request() -> impl Strategy<Value = (Rank, Mount)> {
    (0..5, path()).prop_map(|(kind, path)| match kind {
        0 => (Rank::Hidden, Mount::new(path, MountKind::Hidden, "")),
        1 => (Rank::ReadOnly, Mount::bind(path, false, "")),
        2 => (Rank::Writable, Mount::bind(path, true, "")),
        3 => (Rank::Sandbox, Mount::new(path, MountKind::Protected, "")),
        _ => (Rank::Needed, Mount::bind(path, false, "")),
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_path_is_more_open_than_the_most_specific_grant(requests in prop::collection::vec(request(), 0..10), probe in path()) {
        let above = requests.iter().filter(|(_, mount)| probe.starts_with(&mount.path));
        let nearest = |up_to: Rank| {
            let words = above.clone().filter(|(rank, _)| *rank <= up_to);
            words.min_by_key(|(rank, mount)| (std::cmp::Reverse(mount.path.components().count()), *rank)).map(|(rank, _)| *rank)
        };
        let view = Tree::settle(requests.clone()).view(&probe);
        prop_assert_eq!(view == View::Host { writable: true }, nearest(Rank::Sandbox) == Some(Rank::Writable));
        if nearest(Rank::Writable) == Some(Rank::Hidden) || above.count() == 0 {
            prop_assert!(!matches!(view, View::Host { .. }), "{view:?}");
        }
    }

    #[test]
    fn no_mount_can_be_renamed_away(requests in prop::collection::vec(request(), 0..10)) {
        let tree = Tree::settle(requests.clone());
        let mounts = Tree::settle(requests).into_mounts();
        for dir in mounts.iter().flat_map(|mount| mount.path.ancestors()) {
            let renameable = dir.parent().is_some_and(|parent| tree.view(parent) == View::Host { writable: true });
            prop_assert!(!renameable || mounts.iter().any(|mount| mount.path == dir), "{dir:?}");
        }
    }
}
