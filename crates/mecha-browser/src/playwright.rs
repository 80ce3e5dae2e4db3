//! Where Playwright keeps its browsers: in a cache, each build in a directory `NAME-REVISION`.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use mecha_env::HostEnv;
use mecha_state::untrusted;
use serde_json::Value;

/// The variable that names the cache.
pub(crate) const VARIABLE: &str = "PLAYWRIGHT_BROWSERS_PATH";

/// Each name, with the program's path in a build, which varies by version and processor.
const PROGRAMS: [(&str, &str); 6] = [
    ("chromium", "chrome-linux64/chrome"),
    ("chromium", "chrome-linux-arm64/chrome"),
    ("chromium", "chrome-linux/chrome"),
    ("chromium_headless_shell", "chrome-headless-shell-linux64/chrome-headless-shell"),
    ("chromium_headless_shell", "chrome-headless-shell-linux-arm64/chrome-headless-shell"),
    ("chromium_headless_shell", "chrome-linux/headless_shell"),
];

/// The programs in the user's cache, the newest first, each as the cache and its path in that.
pub(crate) fn installed(env: &HostEnv, home: Option<&Path>) -> Vec<(PathBuf, PathBuf)> {
    let named = |name| env.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = named("XDG_CACHE_HOME").or_else(|| Some(home?.join(".cache")));
    let Some(cache) = named(VARIABLE).or_else(|| Some(caches?.join("ms-playwright"))) else {
        return Vec::new();
    };
    let revision = |entry: std::fs::DirEntry| {
        entry.file_name().to_str()?.rsplit_once('-')?.1.parse::<u32>().ok()
    };
    let entries = cache.read_dir().into_iter().flatten().flatten();
    let mut revisions: Vec<_> = entries.filter_map(revision).collect();
    revisions.sort_by_key(|revision| Reverse(*revision));
    revisions.dedup();
    let present = revisions.into_iter().flat_map(programs).filter(|it| cache.join(it).is_file());
    present.map(|program| (cache.clone(), program)).collect()
}

/// The paths in a cache at which the Playwright among an npm package's dependencies may look.
pub(crate) fn wanted_by(package: &Path) -> Vec<PathBuf> {
    let revision = || {
        let list = untrusted::bytes(&package.join("node_modules/playwright-core/browsers.json"))?;
        let list: Value = serde_json::from_slice(&list).ok()?;
        let chromium = list["browsers"].as_array()?.iter().find(|it| it["name"] == "chromium")?;
        chromium["revision"].as_str()?.parse().ok()
    };
    revision().into_iter().flat_map(programs).collect()
}

fn programs(revision: u32) -> [PathBuf; PROGRAMS.len()] {
    PROGRAMS.map(|(name, program)| format!("{name}-{revision}/{program}").into())
}
