//! What was approved of one server. Build these with `..Default::default()`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::Json;

/// One server as it was when it was pinned. It displays as it is written in the lock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pin {
    /// The code that it ran.
    #[doc(hidden)]
    pub code: PinnedCode,
    /// What its policy granted, each in words that hold no value and suit any machine.
    #[doc(hidden)]
    pub grants: BTreeSet<String>,
    /// All that it listed, by the server's own names.
    #[doc(hidden)]
    pub tools: BTreeMap<String, PinnedTool>,
    /// Its `instructions`, and each `prompt NAME` and `resource template NAME`, as tools are kept. A
    /// pin of format 1 has `None`, and binds none of them.
    pub context: Option<BTreeMap<String, PinnedTool>>,
}

/// The package and the image that a launch is to use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PinnedCode {
    /// The package, if the command line names one.
    pub package: Option<PinnedPackage>,
    /// The image, on Docker.
    pub image: Option<PinnedImage>,
}

/// One version of a package.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PinnedPackage {
    /// Its name, without a version or credentials.
    pub name: String,
    /// A hash of what the command line asks for. Another request does not get this version.
    pub request: String,
    /// Its version. The project's own copy has none.
    pub version: Option<String>,
    /// What selects it at its source: the version, a commit, or an archive's hash.
    pub revision: Option<String>,
    /// Its hash or commit, where its source gave one.
    pub integrity: Option<String>,
    /// All that is installed with it. A pin of format 1 lacks that.
    pub tree: Option<Arc<PinnedTree>>,
}

/// A package and all of its dependencies, for every platform. It displays as it is in the lock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PinnedTree {
    /// npm's by their paths. Python's by name, with the marker where a name has several versions.
    pub packages: BTreeMap<String, PinnedDependency>,
    /// The Pythons that it was resolved for: `>=3.12`, or only `3.12`.
    pub python: Option<String>,
}

/// One package of a tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PinnedDependency {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The hash of each of its files, or its commit.
    pub hashes: Vec<String>,
    /// Its repository or archive, without credentials. A package from a registry has none.
    pub source: Option<String>,
    /// Installing it runs its code: an install script, or a build from source.
    pub scripts: bool,
    /// Where Python needs it, if not everywhere.
    pub marker: Option<String>,
    /// Further fields of npm's lockfile, such as `os` and `bin`, sorted.
    pub npm: Vec<(String, Json)>,
}

/// One build of an image.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PinnedImage {
    /// The name that the policy gave or implied.
    pub name: String,
    /// The engine's id for it.
    pub id: String,
    /// `REPOSITORY@sha256:...`, by which it can be pulled, if it came from a registry.
    pub digest: Option<String>,
}

/// One tool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PinnedTool {
    /// It is listed only to some clients, so its absence is no drift.
    pub optional: bool,
    /// What it says of itself: one form, or several where that depends on the client.
    pub forms: Vec<ToolForm>,
}

/// What a tool says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolForm {
    /// Its description, schemas, hints and other fields.
    pub definition: Json,
    /// Where part of `definition` is withheld, the hash of the whole, which is compared instead.
    pub sha256: Option<String>,
}
