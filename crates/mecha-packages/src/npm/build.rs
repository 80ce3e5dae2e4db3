//! The step that runs packages' own code: install scripts, and the builds of git packages.
//!
//! The work is listed here, before any of it runs, and `build.cjs` does it in the sandbox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mecha_state::SandboxError;
use serde::Serialize;

use super::download::{self, Downloader};
use super::tree::Tree;
use crate::context::{InstallContext, Step, failure};

const MAX_CHECKOUTS: usize = 32;
const HELP: &str = "a package's script has only the server's own network grant; \
    if it must download something, allow that host with --allow-host HOST";

#[derive(Serialize)]
#[serde(tag = "job", rename_all = "lowercase")]
enum Job {
    /// Runs a git package's own scripts, and packs the result.
    Pack { checkout: PathBuf },
    /// Puts that result over the unbuilt package in `dir`.
    Unpack { checkout: PathBuf, dir: PathBuf },
    /// Runs the install scripts of packages in a tree, and links their commands.
    Rebuild { root: PathBuf, required: Vec<String>, optional: Vec<String> },
}

/// What there is to build, in order.
#[derive(Default)]
pub(super) struct Build {
    jobs: Vec<Job>,
    /// The git packages met so far, and whether each is packed by the end of `jobs`.
    met: BTreeMap<PathBuf, bool>,
}

impl Build {
    /// Lists the work for a tree, and downloads the tools that its git packages are built with.
    pub(super) async fn add(
        &mut self,
        tree: &Tree,
        checkouts: &Path,
        npm: &Downloader<'_>,
    ) -> Result<(), SandboxError> {
        let (mut required, mut optional) = (Vec::new(), Vec::new());
        for (place, package) in &tree.packages {
            let checkout = tree.checkout(place, package).map(|name| checkouts.join(name));
            let checkout =
                checkout.filter(|dir| dir.symlink_metadata().is_ok_and(|found| found.is_dir()));
            if let Some(checkout) = &checkout
                && self.pack(checkout, checkouts, npm).await?
            {
                self.jobs
                    .push(Job::Unpack { checkout: checkout.clone(), dir: tree.root.join(place) });
            }
            if checkout.is_some() || tree.has_scripts(place, package) {
                if package.optional { &mut optional } else { &mut required }.push(place.clone());
            }
        }
        if !required.is_empty() || !optional.is_empty() {
            self.jobs.push(Job::Rebuild { root: tree.root.clone(), required, optional });
        }
        Ok(())
    }

    /// False for a package that is needed for its own build, where npm too leaves it unbuilt.
    async fn pack(
        &mut self,
        checkout: &Path,
        checkouts: &Path,
        npm: &Downloader<'_>,
    ) -> Result<bool, SandboxError> {
        if let Some(&packed) = self.met.get(checkout) {
            return Ok(packed);
        }
        if self.met.len() == MAX_CHECKOUTS {
            return Err(failure(format!("it needs more than {MAX_CHECKOUTS} git packages built"))
                .with_help("install the package yourself and name its entry point"));
        }
        self.met.insert(checkout.to_owned(), false);
        npm.equip(checkout).await?;
        Box::pin(self.add(&Tree::take(checkout)?, checkouts, npm)).await?;
        self.jobs.push(Job::Pack { checkout: checkout.to_owned() });
        self.met.insert(checkout.to_owned(), true);
        Ok(true)
    }

    pub(super) async fn run(self, context: &InstallContext<'_>) -> Result<(), SandboxError> {
        if self.jobs.is_empty() {
            return Ok(());
        }
        let dir = context.make_dir(&context.scratch.join("build"))?;
        let jobs =
            serde_json::to_vec(&self.jobs).map_err(|_| failure("the store's path is not UTF-8"))?;
        download::write(&dir.join("jobs.json"), &jobs)?;
        download::write(&dir.join("build.cjs"), include_bytes!("build.cjs"))?;
        let step = Step {
            what: "running install scripts",
            command: vec!["node".into(), dir.join("build.cjs").to_string_lossy().into_owned()],
            writable: self.met.into_keys().chain([context.dir.to_owned()]).collect(),
            readable: vec![dir],
            ..Step::default()
        };
        context.build(step).await?.ok().map(drop).map_err(|error| error.with_help(HELP))
    }
}
