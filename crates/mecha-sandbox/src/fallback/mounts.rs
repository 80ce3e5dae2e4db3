//! The mounts for what the search found.

use std::path::Path;

use mecha_rules::rules::system::GIT_CONFIG;
use mecha_rules::search::{Finding, Findings};
use mecha_rules::{Cause, content};

use crate::{Mount, MountKind};

const GIT_ATTRIBUTES: &str = "/mecha/gitattributes";
/// Git names it in its error.
const FILTER: &str = "mecha-hides-this-file";
const SECRET: &str = "it may hold secrets";

pub(super) fn of(found: &Findings) -> impl Iterator<Item = Mount> {
    found.iter().filter_map(|(path, finding)| {
        let (kind, reason) = match finding {
            Finding::Protected(Cause::Protected(reason)) => (MountKind::Protected, reason.as_str()),
            Finding::Protected(Cause::Repository) => {
                (MountKind::Protected, "the repository, which only --git-write opens")
            }
            Finding::Protected(Cause::SecretChanged) => (MountKind::Protected, SECRET),
            Finding::Protected(_) => (MountKind::Protected, "it is read-only"),
            Finding::Secret { .. } => (MountKind::Masked(content::placeholder(path)), SECRET),
            Finding::GitConfig(config) => {
                (MountKind::Masked(config.clone()), "git's config, without its credentials")
            }
            Finding::Cache => (MountKind::Cache, "a test runner's cache, which is thrown away"),
            Finding::Repository | Finding::Unreadable | Finding::TooLarge => return None,
        };
        Some(Mount::new(path, kind, reason))
    })
}

/// Has git refuse to add a placeholder to a writable repository. Each gets a filter that is required
/// and has no command, which git takes for one that failed.
pub(super) fn keep_placeholders_from_git(found: &Findings, mounts: &mut Vec<Mount>) {
    if !found.values().any(|finding| *finding == Finding::Repository) {
        return;
    }
    let secrets = found.iter().filter(|(_, finding)| matches!(finding, Finding::Secret { .. }));
    let attributes: String = secrets.filter_map(|(path, _)| attribute_line(path)).collect();
    let config = mounts.iter().position(|mount| mount.path == Path::new(GIT_CONFIG));
    let Some(index) = config.filter(|_| !attributes.is_empty()) else { return };
    if let MountKind::Generated(config) = &mut mounts[index].kind {
        let settings = format!(
            "[core]\n\tattributesFile = {GIT_ATTRIBUTES}\n[filter \"{FILTER}\"]\n\trequired = true\n"
        );
        config.extend(settings.as_bytes());
    }
    let reason = "keeps git from committing a placeholder";
    let attributes = MountKind::Generated(attributes.into());
    mounts.insert(index, Mount::new(GIT_ATTRIBUTES, attributes, reason));
}

fn attribute_line(secret: &Path) -> Option<String> {
    let inside = secret.strip_prefix(mecha_git::Layout::holding(secret)?.work_tree).ok()?;
    // `?` matches any one byte, so nothing needs quoting.
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-".contains(byte);
    let bytes = inside.as_os_str().as_encoded_bytes().iter();
    let pattern: String = bytes.map(|byte| if plain(byte) { *byte as char } else { '?' }).collect();
    Some(format!("/{pattern} filter={FILTER}\n"))
}
