//! Fills a venv with wheels, in rounds: resolve, build the sources that were captured, and repeat.

use std::collections::BTreeSet;
use std::path::Path;
use std::slice;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::release_age;
use super::source::{self, Wheel};
use super::spec::Spec;
use super::stub_venv::{self, StubVenv};
use super::toolchain::{Tool, Toolchain};
use super::tree::Requirement;
use crate::Result;
use crate::context::{Step, StepOutput, failure};
use crate::files::{self, to_arg};

/// The limit for one installation, build requirements included. Each round but the last builds one.
const MAX_BUILDS: usize = 64;
/// How deeply a source's build requirements may be sources themselves.
const MAX_DEPTH: usize = 4;

/// What every venv of one installation is made with.
pub(super) struct Installer<'a> {
    pub(super) toolchain: &'a Toolchain<'a>,
    pub(super) python: Tool,
    stub: StubVenv,
    builds: AtomicUsize,
}

impl<'a> Installer<'a> {
    pub(super) async fn new(toolchain: &'a Toolchain<'a>, python: Tool) -> Result<Self> {
        let dir = toolchain.new_dir("stub")?;
        let stub =
            StubVenv::create(toolchain, &dir, make_venv(toolchain, &python, &dir).await?).await?;
        Ok(Self { toolchain, python, stub, builds: AtomicUsize::new(0) })
    }
}

/// Makes an empty venv in an empty directory, and returns its interpreter.
async fn make_venv(toolchain: &Toolchain<'_>, python: &Tool, dir: &Path) -> Result<Tool> {
    let flags =
        ["venv", "--no-config", "--no-cache", "--offline", "--python", &python.path, &to_arg(dir)];
    let mut step = toolchain.uv.step("making a venv", &flags);
    step.readable.extend(python.needs.iter().cloned());
    step.writable.push(dir.into());
    toolchain.context.build(step).await?.into_stdout()?;
    let needs = python.needs.iter().cloned().chain([dir.into()]).collect();
    Ok(Tool { path: to_arg(&dir.join("bin/python")), needs })
}

/// The packages of one venv.
pub(super) struct Resolver<'a> {
    installer: &'a Installer<'a>,
    depth: usize,
    wheels: Vec<Wheel>,
    built: BTreeSet<String>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(installer: &'a Installer<'a>, depth: usize) -> Self {
        Self { installer, depth, wheels: Vec::new(), built: BTreeSet::new() }
    }

    pub(super) fn toolchain(&self) -> &'a Toolchain<'a> {
        self.installer.toolchain
    }

    /// Lets a source be tried again, so that a second resolution fails with the build's own error.
    pub(super) fn forget_failed_builds(&mut self) {
        self.built.clear();
    }

    /// The name of the package at a bare URL, which may take a build to learn.
    pub(super) async fn name_of(&mut self, spec: &Spec) -> Result<String> {
        let step = self.compile_step(slice::from_ref(spec), &["--no-deps"])?;
        let name = match self.attempt(step).await? {
            Some(output) => {
                Requirement::parse_all(&output.stdout)?.pop().and_then(|it| it.spec.name)
            }
            None => self.wheels.last().map(|wheel| wheel.name.clone()),
        };
        name.ok_or_else(|| failure("uv did not say which package is at that URL"))
    }

    /// Every package that `specs` need, each at one version and available as a wheel.
    pub(super) async fn resolve(
        &mut self,
        specs: &[Spec],
        flags: &[&str],
    ) -> Result<Vec<Requirement>> {
        let mut resolved =
            Requirement::parse_all(&release_age::compile(self, specs, flags).await?)?;
        let (settings, is_top) = (&self.toolchain().settings, self.depth == 0);
        for it in resolved.iter_mut().filter(|_| is_top) {
            let Some(hashes) = settings.locked_hashes(&it.spec) else { continue };
            *it =
                it.with_hashes(hashes).ok_or_else(|| failure("uv's lock has a malformed hash"))?;
            // A source that was built in order to resolve has not been checked yet.
            self.wheels.retain(|wheel| !wheel.is_of(&it.spec));
            self.built.clear();
        }
        self.fetch(&resolved).await?;
        Ok(resolved)
    }

    /// Runs `uv pip compile` until it needs no more sources built.
    pub(super) async fn compile(
        &mut self,
        specs: &[Spec],
        flags: &[&str],
        cutoffs: &[String],
    ) -> Result<StepOutput> {
        loop {
            let mut step = self.compile_step(specs, flags)?;
            step.command.extend_from_slice(cutoffs);
            if let Some(output) = self.attempt(step).await? {
                return Ok(output);
            }
        }
    }

    /// Downloads `resolved` in a dry run, where uv checks each hash, and builds what is a source.
    pub(super) async fn fetch(&mut self, resolved: &[Requirement]) -> Result<()> {
        loop {
            let unused = self.installer.toolchain.new_dir("dry-run")?;
            let flags = ["--link-mode=symlink", "--target", &to_arg(&unused)];
            let mut step = self.unpack("downloading", resolved, &flags)?;
            step.writable.push(unused);
            if self.attempt(step).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// Makes a venv of `resolved` in an empty directory, and returns its interpreter.
    ///
    /// uv starts that interpreter before it unpacks anything. No download may start it afterwards,
    /// because a package's `.pth` file would run: so this is one step, and is never tried again.
    pub(super) async fn install(&self, resolved: &[Requirement], dir: &Path) -> Result<Tool> {
        let Installer { toolchain, python, .. } = self.installer;
        let inside = make_venv(toolchain, python, dir).await?;
        let flags = ["--no-build", "--link-mode=copy", "--python", &inside.path];
        let mut step = self.unpack("installing", resolved, &flags)?;
        step.readable.extend(python.needs.iter().cloned());
        step.writable.push(dir.into());
        toolchain.download(step).await?.into_stdout()?;
        // uv records where each package came from, and a URL may hold a token.
        for info in files::dist_infos(dir) {
            files::remove(&info.join("direct_url.json"), "a package")?;
        }
        Ok(inside)
    }

    /// The hash that the index gives for `spec`, where it is plain which of its files was used.
    pub(super) async fn hash_of(&mut self, spec: &Spec) -> Option<String> {
        let step = self
            .compile_step(slice::from_ref(spec), &["--no-deps", "--format=pylock.toml"])
            .ok()?;
        let lock: toml::Table = self.attempt(step).await.ok()??.stdout.parse().ok()?;
        let package = lock.get("packages")?.get(0)?;
        let file = match package.get("wheels").and_then(toml::Value::as_array).map(Vec::as_slice) {
            Some([wheel]) if self.wheel_for(spec).is_none() => wheel,
            Some(_) if self.wheel_for(spec).is_none() => return None,
            _ => package.get("sdist").or(package.get("archive"))?,
        };
        let hash = file.get("hashes")?.get("sha256")?.as_str()?;
        hash.chars().all(|c| c.is_ascii_hexdigit()).then(|| format!("sha256:{hash}"))
    }

    /// Runs a step in the stub venv. `None` means that it needed sources, which are now built.
    async fn attempt(&mut self, mut step: Step) -> Result<Option<StepOutput>> {
        let Installer { toolchain, stub, builds, .. } = self.installer;
        let captured = toolchain.new_dir("captured")?;
        stub.apply(toolchain, &mut step, &captured);
        let outcome = toolchain.download(step).await?;
        let mut sources = stub_venv::sources(&captured);
        if outcome.succeeded {
            return Ok(Some(outcome));
        } else if sources.is_empty() {
            return outcome.into_stdout().map(|_| None);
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
            self.wheels.push(source::build(self.installer, &source, self.depth + 1).await?);
        }
        Ok(None)
    }

    fn compile_step(&self, specs: &[Spec], flags: &[&str]) -> Result<Step> {
        let wanted: Vec<String> = specs.iter().map(Spec::requirement).collect();
        let command = ["compile", "wanted.txt", "--no-header", "--no-annotate"];
        let mut step = self.step("resolving", &wanted, &[&command, flags].concat())?;
        let Toolchain { settings, home, .. } = self.installer.toolchain;
        step.command.extend(settings.write_constraints(home, self.depth > 0)?);
        if self.depth == 0 && !flags.contains(&"--format=pylock.toml") {
            step.command.extend(settings.write_preferred(home)?);
        }
        Ok(step)
    }

    fn unpack(
        &self,
        action: &'static str,
        resolved: &[Requirement],
        flags: &[&str],
    ) -> Result<Step> {
        let line = |it: &Requirement| it.line(self.wheel_for(&it.spec).map(Wheel::requirement));
        let wanted: Vec<String> = resolved.iter().map(line).collect();
        let command = ["install", "--requirement=wanted.txt", "--no-deps"];
        let mut step = self.step(action, &wanted, &[&command, flags].concat())?;
        step.readable.extend(self.wheels.iter().map(|wheel| wheel.path.clone()));
        Ok(step)
    }

    fn step(&self, action: &'static str, wanted: &[String], args: &[&str]) -> Result<Step> {
        let toolchain = self.installer.toolchain;
        let known = self.wheels.iter().map(|wheel| wheel.metadata.clone()).collect();
        let settings = match args.first() {
            Some(&"install") => toolchain.settings.for_installing(known),
            _ => toolchain.settings.for_uv(known),
        };
        files::write(&toolchain.home.join("uv.toml"), settings)?;
        files::write(&toolchain.home.join("wanted.txt"), wanted.join("\n"))?;
        let step =
            toolchain.uv.step(action, &[&["pip"], args, &["--no-python-downloads"]].concat());
        Ok(Step { expands_variables: true, ..step })
    }

    pub(super) fn wheel_for(&self, spec: &Spec) -> Option<&Wheel> {
        self.wheels.iter().rev().find(|wheel| wheel.is_of(spec))
    }
}
