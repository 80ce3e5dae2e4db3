//! A confined server's file system: every mount that is asked for, and then which of them hold.

use std::path::{Path, PathBuf};

use mecha_rules::rules::system::{HOME, IMAGE_DIRECTORIES};

use super::tree::{Rank, Tree, View};
use super::{Mount, MountKind, Plan, generated, rules};
use crate::host::{Granted, Mention, Paths};
use crate::{Files, Host, Planner, Program, Request, SandboxError, tmp};

/// Adds the mounts to `plan`, and all that follows from them.
pub(super) fn add(
    plan: &mut Plan,
    planner: &Planner<'_>,
    program: &Program,
    files: &Files,
) -> Result<(), SandboxError> {
    let (Request { policy, host, .. }, platform) = (planner.request, planner.platform());
    let own = [
        home(files),
        generated::all(plan, &host.paths, program, files),
        sandbox(host, program, files),
        program.certificates.mounts.clone(),
        program.browser.mounts.clone(),
    ];
    let mut requests = granted(&host.paths);
    requests.extend(own.into_iter().flatten().map(|mount| (Rank::Sandbox, mount)));
    requests
        .extend(needed(&host.paths, program, files).into_iter().map(|mount| (Rank::Needed, mount)));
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

    plan.cwd = working_directory(program, &tree)?;
    refuse_lost_data(program, files, &tree)?;
    for mention in &files.mentions {
        if platform.image().is_none()
            || !IMAGE_DIRECTORIES.iter().any(|dir| mention.path.starts_with(dir))
        {
            plan.notes.extend(not_granted(mention, &tree));
        }
        let is_linked = mention.links.iter().any(|link| !host.paths.grants(&link.path));
        if mention.variable.is_none() && is_linked && host.paths.grants(&mention.path) {
            plan.details.named_through_links.push(mention.path.clone());
        }
    }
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
fn needed(paths: &Paths, program: &Program, files: &Files) -> Vec<Mount> {
    let installation = &program.installation;
    let package = program.package_dir().map(|dir| Mount::bind(dir, false, "its package"));
    let runtime = installation.mounts.iter().map(|(path, reason)| Mount::bind(path, false, reason));
    // A link grants nothing: where it leads to something ungranted, it dangles.
    let link = |reason| move |link| Mount::link(link, reason);
    let mentioned = files.mentions.iter().filter(|mention| paths.grants(&mention.path));
    let to_grants = paths.links.iter().chain(mentioned.flat_map(|mention| &mention.links));
    (files.system.iter().cloned().chain(package).chain(runtime))
        .chain(installation.links.iter().map(link("on the way to the command")))
        .chain(to_grants.map(link("on the way to a granted path")))
        .collect()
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

/// A data file in the private `/tmp` would take every write and be gone at exit.
fn refuse_lost_data(program: &Program, files: &Files, tree: &Tree) -> Result<(), SandboxError> {
    let Some(variable) = program.data_file().map(|file| file.variable) else { return Ok(()) };
    let mention = files.mentions.iter().find(|it| it.variable.as_deref() == Some(variable));
    if mention.is_none_or(|mention| tree.view(&mention.path) != View::Scratch) {
        return Ok(());
    }
    Err(SandboxError::policy(format!("{variable} names a file that would be lost at exit")).with_help(
        "grant its directory with --rw, or leave the variable out to keep the data in the private home",
    ))
}

fn not_granted(mention: &Mention, tree: &Tree) -> Option<String> {
    let path = mention.path.display();
    let own = ["/dev", "/proc", "/mecha"].iter().any(|own| mention.path.starts_with(own));
    let shown = own || !matches!(tree.view(&mention.path), View::Empty | View::Scratch);
    match &mention.variable {
        None if mention.tilde => Some(format!(
            "in an argument, ~ is the server's private home; to mean {path}, write that and grant it with --ro or --rw"
        )),
        _ if shown || mention.tilde => None,
        None => Some(format!(
            "an argument names {path}, which was not granted; add --ro {0} or --rw {0}",
            mecha_rules::shell_word(&mention.path.to_string_lossy())
        )),
        Some(name) => {
            Some(format!("{name} names a path that was not granted; add it with --ro or --rw"))
        }
    }
}
