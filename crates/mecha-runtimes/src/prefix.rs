//! Recognising a runtime by its layout, and mounting it.
//!
//! A runtime is the only thing that a path chosen by a server can get mounted. The paths given here
//! are real, so a server that fakes the layout gets only the files that are really there.

use std::path::Path;

use crate::interpreter::Language;
use crate::trace::Trace;
use crate::{credentials, header, read};

/// The entries of an installation prefix that a program can need.
const PARTS: &[&str] = &[
    "bin",
    "conda-meta",
    "etc",
    "include",
    "lib",
    "lib64",
    "libexec",
    "man",
    "pyvenv.cfg",
    "sbin",
    "share",
    "ssl",
];

/// The other entries that a prefix may have and still be mounted whole.
const METADATA: &[&str] =
    &[".gitignore", ".lock", "BUILD", "CACHEDIR.TAG", "CHANGELOG.md", "LICENSE", "README.md"];

/// What is mounted of Homebrew's prefix: not `var`, which has databases, nor the rest of `etc`.
const HOMEBREW: &[&str] =
    &["Cellar", "bin", "lib", "opt", "share", "etc/ca-certificates", "etc/openssl@3"];

/// Store paths refer to each other freely, and every user can read them all.
const STORES: &[&str] = &["/nix/store", "/gnu/store"];

const JAVA: &str = "the Java installation";
const MAX_LIBRARIES: usize = 64;

/// Mounts the runtime that `real` is part of, if it is part of one.
pub(super) fn mount_runtime_around(trace: &mut Trace<'_>, real: &Path) {
    if let Some(store) = STORES.iter().find(|store| real.starts_with(store)) {
        trace.mount(Path::new(store), "the package store that the command is in");
        return;
    }
    for dir in real.ancestors() {
        let Some(prefix) = dir.parent() else { break };
        match read::name(dir) {
            "Cellar" if prefix.join("opt").is_dir() => mount_homebrew(trace, prefix),
            "bin" | "lib" => mount_prefix(trace, prefix),
            _ => {}
        }
    }
    if is_interpreter(real) {
        trace.mount(real, "the interpreter");
    }
}

/// Mounts `prefix` if it is a Python, Node, Ruby, Java or conda installation, or a venv.
pub(super) fn mount_prefix(trace: &mut Trace<'_>, prefix: &Path) {
    if trace.skips_detection(prefix) || !trace.first_visit("prefix", prefix) {
        return;
    }
    let Some(reason) = recognise(prefix) else { return };
    let names = read::names(prefix);
    let is_part = |name: &str| PARTS.contains(&name);
    let is_own = |name: &String| {
        is_part(name) || METADATA.contains(&name.as_str()) || credentials::is_credential(name)
    };
    if names.iter().all(is_own) && trace.mount(prefix, reason) {
        return;
    }
    // The directory has other uses too, as conda's base or `~/.local` do, so only parts are
    // mounted.
    let is_needed = |name: &&String| match name.as_str() {
        "conf" => reason == JAVA,
        name => is_part(name) && name != "etc",
    };
    for part in names.iter().filter(is_needed) {
        trace.mount_entry(&prefix.join(part), reason);
    }
    let lib = prefix.join("lib");
    if !trace.is_mounted(&lib) {
        let is_runtime = |name: &&String| *name == "node_modules" || name.starts_with("python");
        for name in read::names(&lib).iter().filter(is_runtime) {
            trace.mount_entry(&lib.join(name), reason);
        }
        mount_shared_objects(trace, &lib);
    }
}

fn recognise(prefix: &Path) -> Option<&'static str> {
    let has = |path: &str| prefix.join(path).symlink_metadata().is_ok();
    let has_python = || {
        let names = read::names(&prefix.join("lib"));
        let mut versions = names.iter().filter(|name| Language::of(name) == Some(Language::Python));
        // `make altinstall` leaves only the versioned command.
        let has_command = |version: &str| {
            ["python3", "python", version].iter().any(|name| has(&format!("bin/{name}")))
        };
        versions.any(|version| has(&format!("lib/{version}/os.py")) && has_command(version))
    };
    if has("pyvenv.cfg") && has("bin/python") {
        Some("the virtual environment")
    } else if has("conda-meta/history") {
        Some("the conda environment")
    } else if has("bin/node") && (has("include/node/node.h") || has("lib/node_modules/npm")) {
        Some("the Node.js installation")
    } else if has("bin") && has_python() {
        Some("the Python installation")
    } else if has("bin/ruby") && has("lib/ruby") {
        Some("the Ruby installation")
    } else if has("bin/java") && has("lib/modules") {
        Some(JAVA)
    } else {
        None
    }
}

fn mount_homebrew(trace: &mut Trace<'_>, prefix: &Path) {
    if trace.first_visit("prefix", prefix) {
        for part in HOMEBREW {
            trace.mount_entry(&prefix.join(part), "Homebrew's packages");
        }
    }
}

/// Whether this is an interpreter's own binary, which for some is the whole runtime.
fn is_interpreter(real: &Path) -> bool {
    Language::of(read::name(real)).is_some() && read::is_executable(real) && header::is_binary(real)
}

/// Mounts the libraries of the prefix that a binary of the user's choice lies in.
pub(super) fn mount_libraries(trace: &mut Trace<'_>, binary: &Path) {
    let bin = binary.parent().filter(|dir| matches!(read::name(dir), "bin" | "sbin" | "libexec"));
    let Some(prefix) = bin.and_then(Path::parent) else { return };
    for lib in ["lib", "lib64", "libexec"].map(|name| prefix.join(name)) {
        if !trace.is_mounted(&lib) && trace.mount_entry(&lib, "the command's libraries").is_none() {
            mount_shared_objects(trace, &lib);
        }
    }
}

pub(super) fn is_shared_object(name: &str) -> bool {
    name.ends_with(".so") || name.contains(".so.")
}

/// For a `lib` directory that is shared, and so cannot be mounted itself.
fn mount_shared_objects(trace: &mut Trace<'_>, lib: &Path) {
    for name in read::names(lib).iter().filter(|name| is_shared_object(name)).take(MAX_LIBRARIES) {
        trace.mount_entry(&lib.join(name), "a library beside the command");
    }
}
