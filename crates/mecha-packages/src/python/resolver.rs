//! Filling a venv with wheels, in rounds: resolve, build the sources that were caught, and again.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use mecha_state::SandboxError;

use super::decoy::{self, Decoy};
use super::files::{self, word};
use super::source::{self, Wheel};
use super::spec::Spec;
use super::toolchain::{Program, Toolchain};
use crate::context::{Outcome, Step, failure};

/// In one installation, build requirements included. A round that builds nothing is the last.
const MAX_BUILDS: usize = 64;
/// Sources whose builds need sources, and so on.
const MAX_DEPTH: usize = 4;

/// What every venv of one installation is made with.
pub(super) struct Tools<'a> {
    pub(super) toolchain: &'a Toolchain<'a>,
    uv: &'a Program,
    pub(super) python: Program,
    decoy: Decoy,
    builds: AtomicUsize,
}

impl<'a> Tools<'a> {
    pub(super) async fn new(
        toolchain: &'a Toolchain<'a>,
        uv: &'a Program,
        python: Program,
    ) -> Result<Self, SandboxError> {
        let dir = toolchain.fresh("decoy")?;
        let decoy =
            Decoy::arm(toolchain, &dir, make_venv(toolchain, uv, &python, &dir).await?).await?;
        Ok(Self { toolchain, uv, python, decoy, builds: AtomicUsize::new(0) })
    }
}

/// Makes an empty venv in an empty directory, and returns its interpreter.
async fn make_venv(
    toolchain: &Toolchain<'_>,
    uv: &Program,
    python: &Program,
    dir: &Path,
) -> Result<Program, SandboxError> {
    let flags =
        ["venv", "--no-config", "--no-cache", "--offline", "--python", &python.path, &word(dir)];
    let mut step = uv.step("making a venv", &flags);
    step.readable.extend(python.needs.iter().cloned());
    step.writable.push(dir.into());
    toolchain.context.build(step).await?.ok()?;
    let needs = python.needs.iter().cloned().chain([dir.into()]).collect();
    Ok(Program { path: word(&dir.join("bin/python")), needs })
}

/// The packages of one venv.
pub(super) struct Resolver<'a> {
    tools: &'a Tools<'a>,
    depth: usize,
    wheels: Vec<Wheel>,
    built: BTreeSet<String>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(tools: &'a Tools<'a>, depth: usize) -> Self {
        Self { tools, depth, wheels: Vec::new(), built: BTreeSet::new() }
    }

    /// The name of the package at a bare URL, which may take a build to learn.
    pub(super) async fn name_of(&mut self, spec: &Spec) -> Result<String, SandboxError> {
        let step = self.compile(&[spec.requirement()], &["--no-deps"])?;
        let name = match self.attempt(step).await? {
            Some(listed) => pins(&listed)?.pop().and_then(|pin| pin.name),
            None => self.wheels.last().map(|wheel| wheel.name.clone()),
        };
        name.ok_or_else(|| failure("uv did not say which package is at that URL"))
    }

    /// Every package that `specs` need, each at one version, and each to be had as a wheel.
    pub(super) async fn resolve(&mut self, specs: &[Spec]) -> Result<Vec<Spec>, SandboxError> {
        let wanted: Vec<String> = specs.iter().map(Spec::requirement).collect();
        loop {
            let step = self.compile(&wanted, &[])?;
            let Some(listed) = self.attempt(step).await? else { continue };
            let pins = pins(&listed)?;
            // A source that states its requirements was not caught above. This rehearsal finds it.
            let unused = self.tools.toolchain.fresh("rehearsal")?;
            let mut step = self.unpack(
                "downloading",
                &pins,
                &["--link-mode=symlink", "--target", &word(&unused)],
            )?;
            step.writable.push(unused);
            if self.attempt(step).await?.is_some() {
                return Ok(pins);
            }
        }
    }

    /// Makes a venv of `pins` in an empty directory, and returns its interpreter.
    ///
    /// uv starts that interpreter before it unpacks anything. No download may start it afterwards,
    /// because a package's `.pth` file would run: so this is one step, and is never tried again.
    pub(super) async fn install(&self, pins: &[Spec], dir: &Path) -> Result<Program, SandboxError> {
        let Tools { toolchain, uv, python, .. } = self.tools;
        let inside = make_venv(toolchain, uv, python, dir).await?;
        let flags = ["--no-build", "--link-mode=copy", "--python", &inside.path];
        let mut step = self.unpack("installing", pins, &flags)?;
        step.readable.extend(python.needs.iter().cloned());
        step.writable.push(dir.into());
        toolchain.download(step).await?.ok()?;
        forget_urls(dir)?;
        Ok(inside)
    }

    /// The hash that the index gives for `pin`, where it is plain which of its files was used.
    pub(super) async fn hash_of(&mut self, pin: &Spec) -> Option<String> {
        let step =
            self.compile(&[pin.requirement()], &["--no-deps", "--format=pylock.toml"]).ok()?;
        let lock: toml::Table = self.attempt(step).await.ok()??.parse().ok()?;
        let package = lock.get("packages")?.get(0)?;
        let file = match package.get("wheels").and_then(toml::Value::as_array).map(Vec::as_slice) {
            Some([wheel]) if self.wheel_for(pin).is_none() => wheel,
            Some(_) if self.wheel_for(pin).is_none() => return None,
            _ => package.get("sdist").or(package.get("archive"))?,
        };
        let hash = file.get("hashes")?.get("sha256")?.as_str()?;
        hash.chars().all(|c| c.is_ascii_hexdigit()).then(|| format!("sha256:{hash}"))
    }

    /// Runs a step against the decoy. `None` means that it needed sources, which are now built.
    async fn attempt(&mut self, mut step: Step) -> Result<Option<String>, SandboxError> {
        let Tools { toolchain, decoy, builds, .. } = self.tools;
        let caught = toolchain.fresh("caught")?;
        decoy.guard(toolchain, &mut step, &caught);
        let outcome: Outcome = toolchain.download(step).await?;
        let mut sources = decoy::sources(&caught);
        if outcome.succeeded || sources.is_empty() {
            return outcome.ok().map(Some);
        }
        sources.retain(|source| self.built.insert(source.key.clone()));
        if sources.is_empty() {
            return Err(failure("a source built a wheel of another name or version than its own"));
        }
        if self.depth == MAX_DEPTH
            || builds.fetch_add(sources.len(), Ordering::Relaxed) + sources.len() > MAX_BUILDS
        {
            return Err(failure("too many packages would have to be built from source")
                .with_help("choose a Python that they publish wheels for, with --python"));
        }
        for source in sources {
            self.wheels.push(source::build(self.tools, &source, self.depth + 1).await?);
        }
        Ok(None)
    }

    fn compile(&self, wanted: &[String], flags: &[&str]) -> Result<Step, SandboxError> {
        self.step(
            "resolving",
            wanted,
            &[&["compile", "wanted.txt", "--no-header", "--no-annotate"], flags].concat(),
        )
    }

    fn unpack(
        &self,
        what: &'static str,
        pins: &[Spec],
        flags: &[&str],
    ) -> Result<Step, SandboxError> {
        let line =
            |pin: &Spec| self.wheel_for(pin).map_or_else(|| pin.requirement(), Wheel::requirement);
        let wanted: Vec<String> = pins.iter().map(line).collect();
        let mut step = self.step(
            what,
            &wanted,
            &[&["install", "--requirement=wanted.txt", "--no-deps"], flags].concat(),
        )?;
        step.readable.extend(self.wheels.iter().map(|wheel| wheel.path.clone()));
        Ok(step)
    }

    fn step(
        &self,
        what: &'static str,
        wanted: &[String],
        args: &[&str],
    ) -> Result<Step, SandboxError> {
        let Tools { toolchain, uv, .. } = self.tools;
        let known = self.wheels.iter().map(|wheel| wheel.metadata.clone()).collect();
        files::write(&toolchain.home.join("uv.toml"), &toolchain.settings.for_uv(known))?;
        files::write(&toolchain.home.join("wanted.txt"), &wanted.join("\n"))?;
        let step = uv.step(what, &[&["pip"], args, &["--no-python-downloads"]].concat());
        Ok(Step { expands_variables: true, ..step })
    }

    fn wheel_for(&self, pin: &Spec) -> Option<&Wheel> {
        self.wheels.iter().rev().find(|wheel| wheel.is_of(pin))
    }
}

/// Reads what `uv pip compile` printed.
fn pins(listed: &str) -> Result<Vec<Spec>, SandboxError> {
    let lines =
        listed.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let unusable = |_| failure("a package depends on a local path, or on a URL that is not HTTP");
    lines.map(|line| Spec::parse(line).map_err(unusable)).collect()
}

/// Removes uv's records of where packages came from: a URL may hold a token.
fn forget_urls(venv: &Path) -> Result<(), SandboxError> {
    let packages = files::sites(venv).into_iter().flat_map(|context| files::entries(&context));
    for record in packages.filter(|dir| files::name(dir).ends_with(".dist-info")) {
        match fs::remove_file(record.join("direct_url.json")) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(failure(format!(
                    "a package's direct_url.json cannot be removed: {error}"
                )));
            }
            _ => {}
        }
    }
    Ok(())
}
