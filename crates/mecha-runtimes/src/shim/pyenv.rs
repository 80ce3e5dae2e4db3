//! pyenv, and nodenv and rbenv, which share its design: `ROOT/versions/VERSION/bin/NAME`.

use std::path::Path;

use super::{Choice, MAX_SELECTED, Shim, installed};
use crate::trace::{Origin, Trace};

/// Each manager's variable prefix and version file.
const FAMILY: &[(&str, &str)] =
    &[("PYENV", ".python-version"), ("NODENV", ".node-version"), ("RBENV", ".ruby-version")];

/// `None` if `script` is not one of their shims.
pub(super) fn choose(trace: &mut Trace<'_>, shim: &Shim<'_>, script: &str) -> Option<Choice> {
    let (manager, file, root) = FAMILY.iter().find_map(|(manager, file)| {
        let (_, rest) = script.split_once(&format!("export {manager}_ROOT=\""))?;
        Some((manager, file, Path::new(rest.split('"').next()?)))
    })?;
    let query = trace.query;
    let selected = match query.host.text(&format!("{manager}_VERSION")) {
        Some(versions) => Some((versions.replace(':', "\n"), Origin::User)),
        None => {
            let files = query.cwd.ancestors().map(|dir| dir.join(file));
            files.chain([root.join("version")]).find_map(|path| trace.settings(&path))
        }
    };
    Some(selected.and_then(|(text, origin)| {
        let versions = text.lines().filter_map(|line| line.split_whitespace().next());
        let mut versions = versions.take(MAX_SELECTED).take_while(|version| *version != "system");
        let find = |version: &str| {
            let version = version.strip_prefix("python-").unwrap_or(version);
            installed(&root.join("versions"), version, shim.name)
        };
        Some((versions.find_map(find)?, origin))
    }))
}
