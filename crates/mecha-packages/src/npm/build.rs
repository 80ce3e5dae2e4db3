//! The step that runs packages' own code: install scripts, and the builds of git packages.
//!
//! The work is listed here, before any of it runs, and `build.cjs` does it in the sandbox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::download::Downloader;
use super::tree::Tree;
use crate::context::{InstallContext, Step, failure};
use crate::{Result, files};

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
    /// Links the commands of a tree, and runs nothing.
    Link { root: PathBuf },
    /// Runs the install scripts of packages in a tree, and links their commands.
    Rebuild { root: PathBuf, required: Vec<String>, optional: Vec<String> },
}

/// What there is to build, in order.
#[derive(Default)]
pub(super) struct Build {
    jobs: Vec<Job>,
    /// The git packages seen so far, and whether each is packed by the end of `jobs`.
    seen: BTreeMap<PathBuf, bool>,
}

impl Build {
    /// Lists the work for a tree, and downloads the tools that its git packages are built with.
    pub(super) async fn add(
        &mut self,
        tree: &Tree,
        checkouts: &Path,
        npm: &Downloader<'_>,
    ) -> Result<()> {
        let (mut required, mut optional) = (Vec::new(), Vec::new());
        for (location, package) in &tree.packages {
            let checkout = tree.checkout(location, package).map(|name| checkouts.join(name));
            let checkout =
                checkout.filter(|dir| dir.symlink_metadata().is_ok_and(|found| found.is_dir()));
            if let Some(checkout) = &checkout
                && self.pack(checkout, checkouts, npm).await?
            {
                self.jobs.push(Job::Unpack {
                    checkout: checkout.clone(),
                    dir: tree.root.join(location),
                });
            }
            if package.is_blocked {
                self.jobs.extend(checkout.map(|_| Job::Link { root: tree.root.clone() }));
            } else if checkout.is_some() || tree.has_scripts(location, package) {
                if package.optional { &mut optional } else { &mut required }.push(location.clone());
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
    ) -> Result<bool> {
        if let Some(&packed) = self.seen.get(checkout) {
            return Ok(packed);
        }
        if self.seen.len() == MAX_CHECKOUTS {
            return Err(failure(format!("it needs more than {MAX_CHECKOUTS} git packages built"))
                .with_help("install the package yourself and name its entry point"));
        }
        self.seen.insert(checkout.to_owned(), false);
        npm.add_build_tools(checkout).await?;
        Box::pin(self.add(&Tree::read_and_remove(checkout)?, checkouts, npm)).await?;
        self.jobs.push(Job::Pack { checkout: checkout.to_owned() });
        self.seen.insert(checkout.to_owned(), true);
        Ok(true)
    }

    pub(super) async fn run(self, context: &InstallContext<'_>) -> Result<()> {
        if self.jobs.is_empty() {
            return Ok(());
        }
        let dir = context.make_dir(&context.scratch.join("build"))?;
        let jobs =
            serde_json::to_vec(&self.jobs).map_err(|_| failure("the store's path is not UTF-8"))?;
        files::write(&dir.join("jobs.json"), &jobs)?;
        files::write(&dir.join("build.cjs"), include_bytes!("build.cjs"))?;
        let step = Step {
            action: "running install scripts",
            command: vec!["node".into(), files::to_arg(&dir.join("build.cjs"))],
            writable: self.seen.into_keys().chain([context.dir.to_owned()]).collect(),
            readable: vec![dir],
            runs_package_code: true,
            ..Step::default()
        };
        context.build(step).await?.into_stdout().map(drop).map_err(|error| error.with_help(HELP))
    }
}
