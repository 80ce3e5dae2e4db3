//! A confined server's file system: every mount that is asked for, and then which of them hold.

use std::path::{Path, PathBuf};

use mecha_rules::rules::system::HOME;

use super::tree::{Rank, Tree, View};
use super::{Mount, MountKind, Plan, aliases, generated, mentions, rules};
use crate::host::{Granted, Paths};
use crate::{Files, Host, Planner, Program, Request, SandboxError, tmp};

/// Adds the mounts to `plan`, and all that follows from them.
pub(super) fn add(
    plan: &mut Plan,
    planner: &Planner<'_>,
    program: &Program,
    files: &Files,
) -> Result<(), SandboxError> {
    let (Request { policy, host, .. }, platform) = (planner.request, planner.platform());
    let is_image = platform.image().is_some();
    let own = [
        aliases::in_home(files).collect(),
        home(files),
        generated::all(plan, &host.paths, program, files),
        sandbox(host, program, files),
        program.certificates.mounts.clone(),
        program.browser.mounts.clone(),
    ];
    let mut requests = granted(&host.paths);
    requests.extend(own.into_iter().flatten().map(|mount| (Rank::Sandbox, mount)));
    let links = aliases::others(program, files, is_image);
    requests
        .extend(needed(program, files).into_iter().chain(links).map(|mount| (Rank::Needed, mount)));
    aliases::check_container(files, &requests)?;
    // Before they are settled: a directory that cannot be renamed is a writable bind of its own.
    if policy.discard_writes && platform.no_overlays {
        for (_, mount) in &mut requests {
            if let MountKind::Bind { writable, .. } = &mut mount.kind {
                *writable = false;
            }
        }
    }
    let mut tree = Tree::settle(requests);
    for path in &platform.writable_submounts {
        if tree.view(path) == (View::Host { writable: false }) {
            tree.repeat(Mount::bind(path, false, "mounted below a read-only path"));
        }
    }
    aliases::in_home(files).for_each(|link| tree.repeat(link));

    plan.cwd = working_directory(program, &tree)?;
    mentions::refuse_lost_data(program, files, &tree)?;
    plan.notes.extend(mentions::notes(files, &tree, is_image));
    if policy.git_write && policy.read_only {
        plan.notes.push("--read-only wins over --git-write".into());
    }

    plan.mounts = tree.into_mounts();
    // `protect` asks for this in its trial of a server.
    for mount in plan.mounts.iter_mut().filter(|_| policy.discard_writes) {
        if let MountKind::Bind { source, writable: true } = &mount.kind {
            mount.kind = MountKind::Overlay { source: source.clone() };
        }
    }
    plan.home = files.home.as_ref().map(|home| home.path());
    plan.protection = files.protection.clone();
    plan.details.private_home = files.home.clone();
    plan.details.rules = rules::policy(&plan.mounts, planner.request, files);
    plan.details.own_dirs = own_dirs(&host.paths);
    tmp::plan(plan);
    Ok(())
}

/// What the user granted and hid.
fn granted(paths: &Paths) -> Vec<(Rank, Mount)> {
    let bind = |granted: &Granted, reason| {
        let rank = match granted {
            Granted { is_socket: true, .. } => Rank::Socket,
            Granted { writable: true, .. } => Rank::Writable,
            _ => Rank::ReadOnly,
        };
        (rank, Mount::bind(&granted.path, granted.writable, reason))
    };
    let workspace = paths.workspace.iter().map(|dir| bind(dir, "the workspace"));
    let extra = paths.extra.iter().map(|it| bind(it, if it.writable { "--rw" } else { "--ro" }));
    let hide = |path| (Rank::Hidden, Mount::new(path, MountKind::Hidden, "--hide"));
    workspace.chain(extra).chain(paths.hidden.iter().map(hide)).collect()
}

fn home(files: &Files) -> Vec<Mount> {
    let Some(home) = &files.home else {
        let include = MountKind::Generated(mecha_homes::git_config().into());
        return vec![
            Mount::new(HOME, MountKind::Scratch, "--ephemeral: a home that is thrown away"),
            Mount::new(Path::new(HOME).join(".gitconfig"), include, "leads git to your identity"),
        ];
    };
    vec![Mount::new(
        HOME,
        MountKind::Bind { source: home.path(), writable: true },
        "its private home",
    )]
}

/// The sandbox's own file systems, and what it hides and protects unasked.
fn sandbox(Host { caller, paths, .. }: &Host, program: &Program, files: &Files) -> Vec<Mount> {
    let mut mounts = vec![
        Mount::new("/proc", MountKind::Proc, "its own processes only"),
        Mount::new("/dev", MountKind::Devices, "null, zero, random and its own terminals"),
        Mount::new("/dev/shm", MountKind::Scratch, "private shared memory"),
        Mount::new("/tmp", MountKind::Scratch, "a private /tmp"),
    ];
    let hide = |reason| move |path: &PathBuf| Mount::new(path, MountKind::Hidden, reason);
    mounts.extend(paths.data_dir.iter().map(hide("other servers' private homes")));
    mounts.extend(paths.private_dirs.iter().map(hide("mecha's packages, pins and trust records")));
    let protect = |dir| Mount::new(dir, MountKind::Protected, "it says what mecha grants");
    mounts.extend(paths.config_dir.iter().map(protect));
    let home = caller.home.iter().filter(|home| home.starts_with("/usr") && !paths.grants(home));
    mounts.extend(home.map(hide("your home, which lies in a system directory")));
    let credentials = program.installation.hidden.iter().filter(|path| !paths.grants(path));
    mounts.extend(credentials.map(hide("credentials beside the runtime")));
    mounts.extend_from_slice(&files.protected);
    mounts
}

/// What the command needs, all read-only.
fn needed(program: &Program, files: &Files) -> Vec<Mount> {
    let installation = &program.installation;
    let package = program.package_dir().map(|dir| Mount::bind(dir, false, "its package"));
    let runtime = installation.mounts.iter().map(|(path, reason)| Mount::bind(path, false, reason));
    files.system.iter().cloned().chain(package).chain(runtime).collect()
}

/// Those of mecha's own directories that must exist before the launch, to be mounted over.
fn own_dirs(paths: &Paths) -> Vec<PathBuf> {
    let is_reachable = |dir: &&PathBuf| {
        // What is secret must be masked from the start even where the server can only read.
        let is_secret = paths.private_dirs.contains(dir);
        let mut around = paths.granted().filter(|granted| dir.starts_with(&granted.path));
        around.any(|granted| granted.writable || is_secret)
    };
    let own = paths.private_dirs.iter().chain(&paths.data_dir).chain(&paths.config_dir);
    own.filter(is_reachable).cloned().collect()
}

fn working_directory(program: &Program, tree: &Tree) -> Result<PathBuf, SandboxError> {
    let Some(cwd) = &program.cwd else { return Ok(HOME.into()) };
    if matches!(tree.view(cwd), View::Host { .. }) {
        return Ok(cwd.clone());
    }
    let cause = format!("it is to start in {}, which is hidden or was not granted", cwd.display());
    Err(SandboxError::policy(cause)
        .with_help("make that the workspace, or grant it with --ro or --rw"))
}
