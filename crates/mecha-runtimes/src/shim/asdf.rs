//! asdf: `ROOT/installs/PLUGIN/VERSION/bin/NAME`. A shim's comments name the plugins that have it.

use super::{Choice, Shim, from_variable, installed, tool_versions};
use crate::trace::{Origin, Trace};

/// `None` if `script` is not one of its shims.
pub(super) fn choose(trace: &mut Trace<'_>, shim: &Shim<'_>, script: &str) -> Option<Choice> {
    let comments = script.lines().filter_map(|line| line.strip_prefix("# asdf-plugin: "));
    let mut plugins: Vec<&str> = comments.filter_map(|rest| rest.split(' ').next()).collect();
    plugins.dedup();
    plugins.first()?;
    Some(plugins.into_iter().find_map(|plugin| {
        let (versions, origin) = selected(trace, plugin)?;
        let installs = shim.root.join("installs").join(plugin);
        let mut versions = versions.iter().take_while(|version| *version != "system");
        let find = |version: &String| installed(&installs, &version.replace(':', "-"), shim.name);
        Some((versions.find_map(find)?, origin))
    }))
}

fn selected(trace: &mut Trace<'_>, plugin: &str) -> Option<(Vec<String>, Origin)> {
    if let Some(versions) = from_variable(trace, "ASDF", plugin) {
        return Some((versions, Origin::User));
    }
    let query = trace.query;
    query.cwd.ancestors().chain(query.home).find_map(|dir| {
        let (text, origin) = trace.settings(&dir.join(".tool-versions"))?;
        let (_, versions) = tool_versions(&text).into_iter().find(|(tool, _)| tool == plugin)?;
        Some((versions, origin))
    })
}
