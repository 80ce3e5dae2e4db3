//! Policy to plan: a pure function of the policy and of facts about the host.

use std::path::{Path, PathBuf};

use mecha_config::{Backend, Grants, McpServerConfig, SandboxConfig, User};
use mecha_env::{Allowlist, Source};

use super::tree::{Rank, Tree, View};
use super::{Arguments, HOME, Mount, MountKind, Network, Plan, PrivateHome, Seed};
use super::{Egress, Resources, container, discard, files, gaps, quirks, rules, user};
use crate::SandboxError;
use crate::host::{Facts, Granted, Mention};

/// The plan for a policy that [`super::check()`] has passed.
pub(crate) fn build(
    backend: Backend,
    policy: &SandboxConfig,
    server: &McpServerConfig,
    facts: &Facts,
) -> Result<Plan, SandboxError> {
    let mut plan = Plan {
        server: server.label().to_owned(),
        package: facts.package.clone(),
        backend,
        program: facts.installation.program.clone(),
        args: Arguments(facts.installation.start.args.clone()),
        workspace: facts.paths.workspace.as_ref().map(|workspace| workspace.path.clone()),
        network: if policy.network || backend == Backend::None {
            Network::Host
        } else {
            Network::None
        },
        notes: [&facts.paths.notes[..], &facts.notes, &facts.installation.notes].concat(),
        resources: Resources { memory: policy.memory, cpus: policy.cpus, pids: policy.pids },
        landlock_abi: facts.landlock_abi,
        ..Plan::default()
    };
    if backend == Backend::None {
        plan.env = Allowlist::new(server).resolve(&facts.env)?;
        plan.cwd = facts.paths.cwd.clone().unwrap_or_else(|| facts.paths.given.clone());
    } else {
        confine(&mut plan, policy, server, facts)?;
    }
    plan.gaps = gaps::gaps(&plan, policy, facts);
    plan.grants = Grants {
        private_data: facts.paths.granted().next().is_some() || plan.env.takes_from_host(),
        network: policy.network || !policy.allow_hosts.is_empty(),
    };
    Ok(plan)
}

fn confine(
    plan: &mut Plan,
    policy: &SandboxConfig,
    server: &McpServerConfig,
    facts: &Facts,
) -> Result<(), SandboxError> {
    facts.container.iter().try_for_each(|host| container::check_engine(policy, facts, host))?;
    let user::Identity { inside: user, outside } = user::choose(policy, facts)?;
    (plan.user, plan.host_user) = (Some(user), outside);
    if let Some(other) = outside.filter(|_| policy.user.is_none()) {
        plan.notes.push(format!("it runs as {other}, and not as root"));
    }
    let mut allowlist = facts.allowlist(server);
    plan.egress = Egress::of(policy)?;
    match &plan.egress {
        Some(egress) => {
            egress.provide(&mut allowlist);
            plan.network = Network::Proxy;
        }
        None if !policy.allow_hosts.is_empty() => {
            plan.notes.push("--network grants more than --allow-host, which has no effect".into())
        }
        None => {}
    }
    if !facts.provided.iter().any(|(name, ..)| name == "HOME") {
        allowlist.provide("HOME", HOME, "the server's private home");
    }
    if let Some(file) = quirks::data_file(&facts.installation) {
        allowlist.provide(
            file.variable,
            Path::new(HOME).join(file.name),
            "keeps its data in its private home",
        );
    }
    for (name, value, reason) in facts.installation.variables() {
        allowlist.provide(name, value, reason);
    }
    if let Some(host) = &facts.container {
        allowlist.leave_out("PATH");
        if let Some(zone) = host.time_zone.as_ref().filter(|_| facts.env.get("TZ").is_none()) {
            allowlist.provide("TZ", zone, "the host's time zone, which an image does not have");
        }
    }
    start_variables(&mut allowlist, facts);
    plan.env = allowlist.resolve(&facts.env)?;
    if !facts.is_outline {
        mount(plan, user, policy, server, facts)?;
    }
    facts.container.iter().for_each(|host| container::adapt(plan, server, facts, host));
    Ok(())
}

fn start_variables(allowlist: &mut Allowlist<'_>, facts: &Facts) {
    let start = &facts.installation.start;
    for (name, value, reason) in &start.variables {
        allowlist.provide(name, value, reason);
    }
    for (name, dir, reason) in &start.search_first {
        // A variable that is set replaces the image's, so it must hold that too.
        let in_image = facts.container.as_ref().and_then(|host| match *name {
            "PATH" => host.image_path.as_ref(),
            _ => host.image_python_path.as_ref(),
        });
        if let Some(path) = in_image {
            allowlist.provide(name, path, reason);
        }
        allowlist.prepend(name, dir, reason);
    }
}

fn mount(
    plan: &mut Plan,
    user: User,
    policy: &SandboxConfig,
    server: &McpServerConfig,
    facts: &Facts,
) -> Result<(), SandboxError> {
    let mut wishes = granted(facts);
    wishes
        .extend(home(plan, policy, server, facts)?.into_iter().map(|mount| (Rank::Sandbox, mount)));
    wishes.extend(sandbox(user, facts).into_iter().map(|mount| (Rank::Sandbox, mount)));
    wishes.extend(needed(facts).into_iter().map(|mount| (Rank::Needed, mount)));
    if facts.container.is_some() {
        let is_discarded = |mount: &&mut Mount| {
            policy.discard_writes || matches!(mount.kind, MountKind::Overlay { .. })
        };
        let mounts = wishes.iter_mut().map(|(_, mount)| mount);
        mounts.filter(is_discarded).for_each(discard::into_read_only);
    }
    let mut tree = Tree::settle(wishes);
    if let Some(host) = &facts.container {
        container::read_only_submounts(&tree, host)
            .into_iter()
            .for_each(|mount| tree.repeat(mount));
    }

    plan.cwd = working_directory(facts, &tree)?;
    refuse_lost_data(facts, &tree)?;
    let of_host = |mention: &&Mention| {
        facts.container.is_none() || !container::is_of_the_image(&mention.path)
    };
    plan.notes.extend(
        facts.mentions.iter().filter(of_host).filter_map(|mention| not_granted(mention, &tree)),
    );
    if policy.git_write && policy.read_only {
        plan.notes.push("--read-only wins over --git-write".into());
    }
    plan.mounts = tree.into_mounts();
    if policy.discard_writes {
        plan.mounts.iter_mut().for_each(discard::into_overlay);
    }
    plan.protection = facts.protection.clone();
    plan.rules = rules::policy(&plan.mounts, policy, facts);
    crate::saved::plan_tmp(plan);
    let own =
        facts.paths.private_dirs.iter().chain(&facts.paths.data_dir).chain(&facts.paths.config_dir);
    let is_open = |dir: &&PathBuf| {
        // What is secret must be masked from the start even where the server can only read.
        let is_secret = facts.paths.private_dirs.contains(dir);
        let mut around = facts.paths.granted().filter(|granted| dir.starts_with(&granted.path));
        around.any(|granted| granted.writable || is_secret)
    };
    plan.own_dirs = own.filter(is_open).cloned().collect();
    Ok(())
}

fn granted(facts: &Facts) -> Vec<(Rank, Mount)> {
    let wish = |granted: &Granted, reason| {
        let rank = match granted {
            Granted { is_socket: true, .. } => Rank::Socket,
            Granted { writable: true, .. } => Rank::Writable,
            _ => Rank::ReadOnly,
        };
        (rank, Mount::bind(&granted.path, granted.writable, reason))
    };
    let workspace = facts.paths.workspace.iter().map(|dir| wish(dir, "the workspace"));
    let extra = facts
        .paths
        .extra
        .iter()
        .map(|path| wish(path, if path.writable { "--rw" } else { "--ro" }));
    let hidden = facts
        .paths
        .hidden
        .iter()
        .map(|path| (Rank::Hidden, Mount::new(path, MountKind::Hidden, "--hide")));
    workspace.chain(extra).chain(hidden).collect()
}

fn home(
    plan: &mut Plan,
    policy: &SandboxConfig,
    server: &McpServerConfig,
    facts: &Facts,
) -> Result<Vec<Mount>, SandboxError> {
    if policy.ephemeral {
        let include = MountKind::Generated(files::git_include().into());
        return Ok(vec![
            Mount::new(HOME, MountKind::Scratch, "--ephemeral: a home that is thrown away"),
            Mount::new(Path::new(HOME).join(".gitconfig"), include, "leads git to your identity"),
        ]);
    }
    let data_dir = facts.paths.data_dir.as_ref().ok_or_else(|| {
        SandboxError::confinement("there is no directory to keep its private home in")
            .with_help("set HOME or XDG_DATA_HOME to a directory of yours, or use --ephemeral")
    })?;
    let mut home = PrivateHome::of(server, &policy.image, facts, plan.host_user, data_dir);
    home.seeds.push((".gitconfig", Seed::Text(files::git_include())));
    if let Some((file, earlier)) =
        quirks::data_file(&facts.installation).zip(facts.earlier_data.as_ref())
        && plan
            .env
            .sources()
            .any(|(name, source)| name == file.variable && matches!(source, Source::Sandbox(_)))
    {
        home.seeds.push((file.name, Seed::CopyOf(earlier.clone())));
    }
    let source = home.path();
    (plan.home, plan.private_home) = (Some(source.clone()), Some(home));
    Ok(vec![Mount::new(HOME, MountKind::Bind { source, writable: true }, "its private home")])
}

/// The sandbox's own parts, and the guards.
fn sandbox(user: User, facts: &Facts) -> Vec<Mount> {
    let mut mounts = vec![
        Mount::new("/proc", MountKind::Proc, "its own processes only"),
        Mount::new("/dev", MountKind::Devices, "null, zero, random and its own terminals"),
        Mount::new("/dev/shm", MountKind::Scratch, "private shared memory"),
        Mount::new("/tmp", MountKind::Scratch, "a private /tmp"),
    ];
    let host_names = facts.system.iter().find_map(|mount| match &mount.kind {
        MountKind::Generated(table) if mount.path == Path::new("/etc/hosts") => {
            Some(table.as_slice())
        }
        _ => None,
    });
    mounts.extend(files::accounts(user));
    mounts.extend(files::names(host_names));
    mounts.extend(files::git(facts));
    mounts.extend(facts.installation.start.file.clone());

    let hide = |path: &PathBuf, reason| Mount::new(path, MountKind::Hidden, reason);
    mounts.extend(facts.paths.data_dir.iter().map(|dir| hide(dir, "other servers' private homes")));
    mounts.extend(
        facts
            .paths
            .private_dirs
            .iter()
            .map(|dir| hide(dir, "mecha's packages, pins and trust records")),
    );
    mounts.extend(
        facts
            .paths
            .config_dir
            .iter()
            .map(|dir| Mount::new(dir, MountKind::Protected, "it says what mecha grants")),
    );
    let is_granted = |path: &&PathBuf| facts.paths.grants(path);
    let home_in_system =
        facts.caller.home.iter().filter(|home| home.starts_with("/usr") && !is_granted(home));
    mounts.extend(
        home_in_system.map(|home| hide(home, "your home, which lies in a system directory")),
    );
    let credentials = facts.installation.hidden.iter().filter(|path| !is_granted(path));
    mounts.extend(credentials.map(|path| hide(path, "credentials beside the runtime")));
    mounts.extend(facts.guarded.iter().cloned());
    mounts
}

fn needed(facts: &Facts) -> Vec<Mount> {
    let installation = &facts.installation;
    let mut mounts = facts.system.clone();
    mounts.extend(
        facts
            .package
            .iter()
            .flat_map(|package| &package.dir)
            .map(|dir| Mount::bind(dir, false, "its package")),
    );
    mounts
        .extend(installation.mounts.iter().map(|(path, reason)| Mount::bind(path, false, reason)));
    mounts.extend(
        installation.links.iter().map(|link| Mount::link(link, "on the way to the command")),
    );
    // A link grants nothing: where it leads to something ungranted, it dangles.
    let is_granted = |mention: &&Mention| facts.paths.grants(&mention.path);
    let mentioned = facts.mentions.iter().filter(is_granted).flat_map(|mention| &mention.links);
    mounts.extend(
        facts
            .paths
            .links
            .iter()
            .chain(mentioned)
            .map(|link| Mount::link(link, "on the way to a granted path")),
    );
    mounts
}

fn working_directory(facts: &Facts, tree: &Tree) -> Result<PathBuf, SandboxError> {
    let Some(cwd) = &facts.paths.cwd else { return Ok(HOME.into()) };
    if matches!(tree.view(cwd), View::Host { .. }) {
        return Ok(cwd.clone());
    }
    let cause = format!("it is to start in {}, which is hidden or was not granted", cwd.display());
    Err(SandboxError::policy(cause)
        .with_help("make that the workspace, or grant it with --ro or --rw"))
}

/// A data file in the private `/tmp` would take every write and be gone at exit.
fn refuse_lost_data(facts: &Facts, tree: &Tree) -> Result<(), SandboxError> {
    let Some(file) = quirks::data_file(&facts.installation) else { return Ok(()) };
    let names_it = |mention: &&Mention| mention.variable.as_deref() == Some(file.variable);
    match facts.mentions.iter().find(names_it).map(|mention| tree.view(&mention.path)) {
        Some(View::Scratch) => Err(SandboxError::policy(format!("{} names a file that would be lost at exit", file.variable))
            .with_help("grant its directory with --rw, or leave the variable out to keep the data in the private home")),
        _ => Ok(()),
    }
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
