//! Volta: `ROOT/tools/image/node/VERSION`, and `ROOT/tools/image/packages/PACKAGE` for tools.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Choice, Shim, installed, link_siblings};
use crate::trace::{Origin, Trace};
use crate::{npm, read};

pub(super) fn choose(trace: &mut Trace<'_>, shim: &Shim<'_>) -> Choice {
    let tools = shim.root.join("tools");
    if let Some(tool) = read::json(&tools.join(format!("user/bins/{}.json", shim.name))) {
        // A tool runs on the Node that it was installed with, whatever the project pins.
        if let Some(node) = image(&tools, "node", &tool["platform"]["node"], "node") {
            link_siblings(trace, shim, &node);
        }
        let package = tool["package"].as_str().filter(|name| npm::is_package_name(name))?;
        let target = tools.join("image/packages").join(package).join("bin").join(shim.name);
        return read::is_executable(&target).then_some((target, Origin::User));
    }
    let (platform, origin) = project_versions(trace).or_else(|| {
        let mut default = read::json(&tools.join("user/platform.json")).filter(Value::is_object)?;
        default["npm"] = default["node"]["npm"].clone();
        default["node"] = default["node"]["runtime"].clone();
        Some((default, Origin::User))
    })?;
    let own = if shim.name == "npx" { "npm" } else { shim.name };
    let find = |tool| image(&tools, tool, &platform[tool], shim.name);
    Some((find(own).or_else(|| find("node"))?, origin))
}

/// The `volta` table of the nearest `package.json`.
fn project_versions(trace: &mut Trace<'_>) -> Option<(Value, Origin)> {
    let (text, origin) =
        trace.query.cwd.ancestors().find_map(|dir| trace.settings(&dir.join("package.json")))?;
    let versions = serde_json::from_str::<Value>(&text).ok()?.get("volta")?.clone();
    versions["node"].is_string().then_some((versions, origin))
}

fn image(tools: &Path, tool: &str, version: &Value, name: &str) -> Option<PathBuf> {
    installed(&tools.join("image").join(tool), version.as_str()?, name)
}
