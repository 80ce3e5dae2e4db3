//! The user's own CA certificates, for a server that has a network.
//!
//! The server gets copies that hold the certificates alone. So a private key in the same file or
//! directory stays outside, and a link that a server has planted leads to nothing else.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use mecha_env::HostEnv;
use mecha_rules::rules::system::ETC;
use mecha_state::untrusted::{self, Follow};

use crate::{Mount, MountKind};

pub(crate) const REASON: &str = "your CA certificates";
const FILES: [&str; 4] =
    ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];
const DIRECTORIES: &str = "SSL_CERT_DIR";
const INSIDE: &str = "/mecha/ca";
const MAX_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 1024;

#[derive(Default)]
pub(crate) struct Certificates {
    /// Each variable, with its value inside.
    pub(crate) variables: Vec<(&'static str, OsString)>,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) notes: Vec<String>,
}

impl Certificates {
    /// `has_system` is whether the server has this machine's system files.
    pub(super) fn find(env: &HostEnv, has_system: bool) -> Self {
        let mut this = Self::default();
        for name in FILES.into_iter().chain([DIRECTORIES]) {
            let Some(value) = env.get(name).filter(|value| !value.is_empty()) else { continue };
            let paths = match name {
                DIRECTORIES => std::env::split_paths(value).collect(),
                _ => vec![PathBuf::from(value)],
            };
            let inside = paths.iter().filter_map(|path| match is_system(path) {
                // An image has a directory of its own, and a mount for each of these would be slow.
                true if has_system || is_standard_directory(path) => Some(path.clone()),
                _ => this.copy(path),
            });
            match Vec::from_iter(inside.map(PathBuf::into_os_string)).join(OsStr::new(":")) {
                none if none.is_empty() => this.notes.push(format!(
                    "{name} names no PEM certificates that can be read, in {} MiB at most, so it is left out",
                    MAX_BYTES >> 20
                )),
                value => this.variables.push((name, value)),
            }
        }
        this
    }

    /// Copies a file or a directory, and gives its path inside unless it has no certificate.
    fn copy(&mut self, path: &Path) -> Option<PathBuf> {
        // Several variables often name one file.
        let name = mecha_state::digest(&[path.as_os_str().as_encoded_bytes()]);
        let inside = Path::new(INSIDE).join(&name[..8]);
        let is_copied = |mounts: &[Mount]| mounts.iter().any(|it| it.path.starts_with(&inside));
        if !is_copied(&self.mounts) {
            let files = match path.read_dir() {
                Ok(entries) => {
                    let mut names: Vec<_> =
                        entries.flatten().take(MAX_FILES).map(|it| it.file_name()).collect();
                    // OpenSSL finds a certificate only by its name of the form HASH.N.
                    names.sort_by_key(|name| {
                        !name.as_encoded_bytes().last().is_some_and(u8::is_ascii_digit)
                    });
                    names.iter().map(|name| (path.join(name), inside.join(name))).collect()
                }
                Err(_) => vec![(path.to_owned(), inside.clone())],
            };
            let mut seen = HashSet::new();
            for (from, to) in files {
                let content = read(&from).filter(|it| !it.is_empty() && seen.insert(it.clone()));
                let copy = content.map(|content| MountKind::Generated(content.into()));
                self.mounts.extend(copy.map(|copy| Mount::new(to, copy, REASON)));
            }
        }
        is_copied(&self.mounts).then_some(inside)
    }
}

/// Whether every native server has `path` anyway.
fn is_system(path: &Path) -> bool {
    let names =
        || ETC.iter().flat_map(|(_, names)| *names).map(|name| Path::new("/etc").join(name));
    let is_mounted =
        |path: &Path| path.starts_with("/usr") || names().any(|it| path.starts_with(it));
    is_mounted(path) && path.canonicalize().is_ok_and(|real| is_mounted(&real))
}

fn is_standard_directory(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real.is_dir() && real.starts_with("/etc"))
}

/// The certificates in a PEM file, and nothing else of it.
fn read(path: &Path) -> Option<String> {
    let bytes = untrusted::read(path, Follow::All, MAX_BYTES + 1).ok();
    let bytes = bytes.filter(|bytes| bytes.len() as u64 <= MAX_BYTES)?;
    let text = String::from_utf8_lossy(&bytes);
    let certificate = |block: &str| {
        let (label, rest) = block.split_once("-----")?;
        let (body, _) = rest.split_once(&format!("-----END {label}-----"))?;
        let is_certificate =
            matches!(label, "CERTIFICATE" | "TRUSTED CERTIFICATE" | "X509 CERTIFICATE");
        is_certificate.then(|| format!("-----BEGIN {label}-----{body}-----END {label}-----\n"))
    };
    Some(text.split("-----BEGIN ").skip(1).filter_map(certificate).collect())
}
