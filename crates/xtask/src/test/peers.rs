//! Fetching the real servers, SDKs and conformance suite that `tests/peers` pins, with the user's
//! own npm and pip settings.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Result, cargo, process};

/// Written last, with the pins that the directory holds.
const DONE: &str = "fetched";

/// The system's first: an unprivileged user cannot run a Python that lies in root's home.
const PYTHONS: &[&str] = &["/usr/bin/python3", "/usr/local/bin/python3", "python3"];

/// One registry's peers.
struct Group {
    /// Its directory among the peers.
    name: &'static str,
    /// The directory of its pins, under `tests/peers`.
    source: &'static str,
    pins: &'static [&'static str],
    install: fn(&Path) -> Result<()>,
}

const NPM_PINS: &[&str] = &["package.json", "package-lock.json"];
const PIP_PINS: &[&str] = &["requirements.txt"];
const RMCP_FILES: &[&str] = &["Cargo.toml", "Cargo.lock", "main.rs", "client.rs", "server.rs"];
const NETWORK_FILES: &[&str] =
    &["conda.txt", "package.json", "package-lock.json", "get.go", "Get.java"];

const GROUPS: &[Group] = &[
    Group { name: "npm", source: "", pins: NPM_PINS, install: npm },
    Group { name: "python", source: "", pins: PIP_PINS, install: pip },
    Group { name: "python-1.9", source: "python-1.9", pins: PIP_PINS, install: pip },
    Group { name: "rmcp", source: "rmcp", pins: RMCP_FILES, install: compile },
    Group { name: "network", source: "network", pins: NETWORK_FILES, install: network },
    Group { name: "browser", source: "browser", pins: NPM_PINS, install: npm },
];

const CONFORMANCE: Group =
    Group { name: "conformance", source: "conformance", pins: NPM_PINS, install: npm };

const CLIENTS: Group = Group { name: "clients", source: "clients", pins: NPM_PINS, install: npm };

const NODE_22: Group =
    Group { name: "node-22", source: "node-22", pins: &["conda.txt"], install: programs };

const MCP_PROXY: Group =
    Group { name: "mcp-proxy", source: "mcp-proxy", pins: PIP_PINS, install: pip };

const MITMPROXY: Group =
    Group { name: "mitmproxy", source: "mitmproxy", pins: PIP_PINS, install: pip };

const TYPE_CHECKERS: Group = Group {
    name: "types",
    source: "types",
    pins: &["package.json", "package-lock.json", "requirements.txt"],
    install: |dir| npm(dir).and_then(|()| pip(dir)),
};

/// Where the peers are kept. Root's must be readable by others and writable by none of them, which
/// rules out both a checkout in its home and a shared temporary directory.
pub(crate) fn directory(is_root: bool, mecha_run: &Path) -> PathBuf {
    match std::env::var_os("MECHA_TEST_PEERS").filter(|dir| !dir.is_empty()) {
        Some(dir) => std::path::absolute(&dir).unwrap_or(dir.into()),
        None if is_root => "/var/cache/mecha-test-peers".into(),
        None => mecha_run.with_file_name("peers"),
    }
}

/// Brings `peers` up to date. Returns what could not be fetched, and why.
pub(super) fn fetch(peers: &Path) -> Result<Vec<String>> {
    let _lock = lock(peers)?;
    let failure = |group: &Group| {
        let error = refresh(group, &peers.join(group.name)).err()?;
        Some(format!("the {} peers were not fetched: {error}", group.name))
    };
    Ok(GROUPS.iter().filter_map(failure).collect())
}

/// Brings the conformance suite among `peers` up to date.
pub(crate) fn fetch_conformance_suite(peers: &Path) -> Result<()> {
    if !has_node(22) {
        return Err("the conformance suite needs Node.js 22 or later on PATH".into());
    }
    let _lock = lock(peers)?;
    refresh(&CONFORMANCE, &peers.join(CONFORMANCE.name))
}

/// Brings the agent clients among `peers` up to date, and returns their `node_modules`. Install
/// scripts stay off, since some start the client.
pub(crate) fn fetch_clients(peers: &Path) -> Result<PathBuf> {
    let (_lock, dir) = (lock(peers)?, peers.join(CLIENTS.name));
    refresh(&CLIENTS, &dir)?;
    Ok(dir.join("node_modules"))
}

/// Brings mcp-proxy among `peers` up to date, and returns its program.
pub(crate) fn fetch_mcp_proxy(peers: &Path) -> Result<PathBuf> {
    let (_lock, dir) = (lock(peers)?, peers.join(MCP_PROXY.name));
    refresh(&MCP_PROXY, &dir)?;
    Ok(dir.join("bin/mcp-proxy"))
}

/// The same for mitmproxy.
pub(crate) fn fetch_mitmproxy(peers: &Path) -> Result<PathBuf> {
    let (_lock, dir) = (lock(peers)?, peers.join(MITMPROXY.name));
    refresh(&MITMPROXY, &dir)?;
    Ok(dir.join("bin/mitmdump"))
}

/// Brings up to date what the popular servers run on. Returns the directories of Node.js 20 with
/// the databases, of Node.js 22, and of uv.
pub(crate) fn fetch_for_servers(peers: &Path) -> Result<[PathBuf; 3]> {
    let _lock = lock(peers)?;
    let shared = GROUPS.iter().filter(|group| ["network", "python"].contains(&group.name));
    for group in shared.chain([&NODE_22]) {
        refresh(group, &peers.join(group.name))?;
    }
    Ok(["network/programs/bin", "node-22/programs/bin", "python/bin"].map(|it| peers.join(it)))
}

/// Brings up to date the SDKs, uv and the type checkers, for the tests of our own packages.
pub(crate) fn fetch_for_packages(peers: &Path) -> Result<()> {
    let _lock = lock(peers)?;
    let shared = GROUPS.iter().filter(|group| ["npm", "python"].contains(&group.name));
    shared.chain([&TYPE_CHECKERS]).try_for_each(|group| refresh(group, &peers.join(group.name)))
}

/// Brings up to date the SDKs, uv and Node.js 22.
pub(crate) fn fetch_for_cluster(peers: &Path) -> Result<()> {
    let _lock = lock(peers)?;
    let shared = GROUPS.iter().filter(|group| ["npm", "python"].contains(&group.name));
    shared.chain([&NODE_22]).try_for_each(|group| refresh(group, &peers.join(group.name)))
}

fn lock(peers: &Path) -> Result<File> {
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    fs::create_dir_all(peers).map_err(|error| format!("{}: {error}", peers.display()))?;
    let lock = File::create(peers.join("lock"))?;
    lock.lock()?;
    Ok(lock)
}

fn refresh(group: &Group, dir: &Path) -> Result<()> {
    let source = cargo::root().join("tests/peers").join(group.source);
    let pins = group.pins.iter().map(|file| fs::read_to_string(source.join(file)));
    let pins = pins.collect::<std::io::Result<String>>()?;
    if fs::read_to_string(dir.join(DONE)).is_ok_and(|held| held == pins) {
        return Ok(());
    }
    if dir.exists() {
        if !dir.join(group.pins[0]).exists() {
            return Err(format!("{} is in the way", dir.display()).into());
        }
        fs::remove_dir_all(dir)?;
    }
    eprintln!("Fetching the {} peers into {}", group.name, dir.display());
    // A venv cannot be moved, so it is made in place.
    fs::create_dir(dir)?;
    for file in group.pins {
        fs::copy(source.join(file), dir.join(file))?;
    }
    (group.install)(dir)?;
    Ok(fs::write(dir.join(DONE), pins)?)
}

fn compile(dir: &Path) -> Result<()> {
    let target = tempfile::tempdir_in(dir)?;
    let mut cargo = cargo::command();
    cargo.args(["install", "--quiet", "--locked", "--debug", "--path"]).arg(dir);
    process::run(cargo.arg("--root").arg(dir).arg("--target-dir").arg(target.path()))
}

fn conda(dir: &Path, prefix: &Path, packages: &[&str]) -> Result<()> {
    let mut create = Command::new("micromamba");
    create.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]);
    process::run(create.arg(prefix).args(packages).current_dir(dir))
}

fn programs(dir: &Path) -> Result<()> {
    conda(dir, &dir.join("programs"), &["--file", "conda.txt"])
}

/// Databases and clients from conda-forge in `programs`, and an npm server beside that.
fn network(dir: &Path) -> Result<()> {
    programs(dir)?;
    let (programs, scratch) = (dir.join("programs"), tempfile::tempdir_in(dir)?);
    conda(dir, &scratch.path().join("go"), &["go-nocgo=1.26"])?;
    let mut go = Command::new(scratch.path().join("go/bin/go"));
    go.env("CGO_ENABLED", "0").env("GOCACHE", scratch.path().join("cache"));
    process::run(go.args(["build", "-o", "programs/bin/get", "get.go"]).current_dir(dir))?;
    let mut javac = Command::new(programs.join("bin/javac"));
    process::run(javac.args(["-d", "programs", "Get.java"]).current_dir(dir))?;
    npm(dir)
}

fn has_node(major: u32) -> bool {
    let is_recent = format!("process.exit(parseInt(process.versions.node) >= {major} ? 0 : 1)");
    process::succeeds(Command::new("node").args(["-e", &is_recent]))
}

fn npm(dir: &Path) -> Result<()> {
    if !has_node(20) {
        return Err("they need Node.js 20 or later".into());
    }
    let args = ["ci", "--ignore-scripts", "--no-audit", "--no-fund"];
    process::run(Command::new("npm").args(args).current_dir(dir))
}

fn pip(dir: &Path) -> Result<()> {
    let is_usable = "import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))";
    let python = PYTHONS
        .iter()
        .find(|python| process::succeeds(Command::new(python).args(["-c", is_usable])))
        .ok_or("they need Python 3.11 or later, with venv and ensurepip")?;
    process::run(Command::new(python).args(["-m", "venv"]).arg(dir))?;
    let args = ["-m", "pip", "install", "--quiet", "--requirement", "requirements.txt"];
    process::run(Command::new(dir.join("bin/python")).args(args).current_dir(dir))
}
