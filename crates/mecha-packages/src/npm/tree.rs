//! What a download put in a `node_modules`, by npm's own record of it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use mecha_state::untrusted::{self, Follow};
use serde::Deserialize;

use super::manifest::Manifest;
use super::spec;
use crate::Result;
use crate::context::failure;

const MAX_RECORD: u64 = 64 << 20;

/// A directory with a `node_modules`.
pub(super) struct Tree {
    pub(super) root: PathBuf,
    /// By their paths from `root`.
    pub(super) packages: BTreeMap<String, Package>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Package {
    /// Its address, which may hold a credential.
    resolved: Option<String>,
    pub(super) version: Option<String>,
    pub(super) integrity: Option<String>,
    pub(super) optional: bool,
    /// The user's settings keep its install scripts from running.
    #[serde(skip)]
    pub(super) is_blocked: bool,
    has_install_script: bool,
    link: bool,
}

#[derive(Default, Deserialize)]
struct Record {
    packages: BTreeMap<String, Package>,
}

impl Tree {
    /// Reads the record and removes it, because addresses in it may hold credentials.
    pub(super) fn read_and_remove(root: &Path) -> Result<Self> {
        let path = root.join("node_modules/.package-lock.json");
        let record = match untrusted::open(&path, Follow::None) {
            Ok(file) => {
                let record = serde_json::from_reader(BufReader::new(file.take(MAX_RECORD)));
                record.ok().filter(|_| fs::remove_file(&path).is_ok())
            }
            Err(error) => (error.kind() == io::ErrorKind::NotFound).then(Record::default),
        };
        let Record { mut packages } =
            record.ok_or_else(|| failure("npm's record of the download cannot be read"))?;
        packages.retain(|location, _| {
            !location.is_empty()
                && Path::new(location).components().all(|part| matches!(part, Component::Normal(_)))
        });
        Ok(Self { root: root.to_owned(), packages })
    }

    /// Whether `npm rebuild` would run something for the package at `location`.
    pub(super) fn has_scripts(&self, location: &str, package: &Package) -> bool {
        let has_addon = || self.root.join(location).join("binding.gyp").symlink_metadata().is_ok();
        // A workspace is listed twice, and is built through its link.
        location.contains("node_modules/")
            && (package.has_install_script || package.link || has_addon())
    }

    /// The packages that have scripts to run, by their paths from `root`.
    pub(super) fn with_scripts(&self) -> Vec<String> {
        let all = self.packages.iter();
        all.filter(|(at, package)| self.has_scripts(at, package))
            .map(|(at, _)| at.clone())
            .collect()
    }

    /// The name under which `only_git.cjs` keeps the package's source, if it is from git.
    pub(super) fn checkout(&self, location: &str, package: &Package) -> Option<String> {
        let commit = package.commit()?;
        let manifest = Manifest::read(&self.root.join(location))?;
        Some(format!("{commit}-{}", manifest.name().replace('/', "+")))
    }
}

impl Package {
    /// The commit, if it is from git.
    pub(super) fn commit(&self) -> Option<&str> {
        let address = self.resolved.as_deref().filter(|address| address.starts_with("git"))?;
        address.rsplit_once('#')?.1.split("::").find(|part| spec::is_commit(part))
    }
}
