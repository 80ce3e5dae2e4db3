//! Reading from a venv which version a package has, and which command to run.

use std::path::Path;

use super::spec::{is_name, is_version, normalise};
use crate::context::failure;
use crate::{Result, files};

/// The version of `package`, and the file in the venv's `bin` that the line means.
pub(super) fn find(venv: &Path, package: &str, command: Option<&str>) -> Result<(String, String)> {
    let is_record = |dir: std::path::PathBuf| {
        let (name, version) = files::name(&dir).strip_suffix(".dist-info")?.rsplit_once('-')?;
        let is_it = normalise(name) == normalise(package) && is_version(version);
        is_it.then(|| (version.to_owned(), files::text(&dir.join("RECORD")).unwrap_or_default()))
    };
    let found = files::dist_infos(venv).find_map(is_record);
    let (version, record) = found.ok_or_else(|| failure(format!("{package} was not installed")))?;

    let paths = record.lines().filter_map(|line| line.split(',').next());
    let own: Vec<&str> = paths
        .filter_map(|path| path.strip_prefix("../../../bin/"))
        .filter(|name| is_name(name))
        .collect();
    let wanted = command.unwrap_or(package);
    // The venv's links to its interpreter may lead into an image, and so nowhere on this machine.
    let exists = venv.join("bin").join(wanted).symlink_metadata().is_ok();
    let alike = own.iter().find(|name| normalise(name) == normalise(wanted));
    let chosen = match (alike, &own[..]) {
        _ if exists => wanted,
        (Some(name), _) => name,
        (None, [only]) if command.is_none() => only,
        _ => {
            let help = match &own[..own.len().min(10)] {
                [] => format!(
                    "it has no commands; to run a module: uvx --from {package} python -m MODULE"
                ),
                names => {
                    format!("name one of {}, as in: uvx --from {package} COMMAND", names.join(", "))
                }
            };
            return Err(failure(format!("{package} has no command {wanted:?}")).with_help(help));
        }
    };
    Ok((version, chosen.into()))
}
