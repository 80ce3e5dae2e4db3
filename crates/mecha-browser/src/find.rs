//! Finding the installed browser.

use std::cmp::Reverse;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use mecha_env::HostEnv;
use mecha_state::SandboxError;
use mecha_state::walk::{Tainted, Walk};

/// The programs that system packages install, in the order in which they are tried.
pub(crate) const PACKAGED: &[&str] = &[
    "/opt/google/chrome/chrome",
    "/usr/lib/chromium/chromium",
    "/usr/lib64/chromium-browser/chromium-browser",
    "/usr/lib64/chromium-browser/chrome",
    "/usr/lib64/chromium/chrome",
    "/usr/lib/chromium-browser/chromium-browser",
    "/opt/google/chrome-beta/chrome",
    "/opt/google/chrome-unstable/chrome",
];

/// Playwright keeps each build in `NAME-REVISION`. The program's path in that varies by version
/// and processor.
#[rustfmt::skip]
const PLAYWRIGHT: [(&str, &[&str]); 2] = [
    ("chromium", &["chrome-linux64/chrome", "chrome-linux-arm64/chrome", "chrome-linux/chrome"]),
    ("chromium_headless_shell", &[
        "chrome-headless-shell-linux64/chrome-headless-shell",
        "chrome-headless-shell-linux-arm64/chrome-headless-shell",
        "chrome-linux/headless_shell",
    ]),
];

/// Browsers that start only through a sandbox of their own, which cannot be entered from mecha's.
const UNUSABLE: [(&str, &str); 3] = [
    ("/snap/bin/chromium", "a snap"),
    ("/var/lib/flatpak/app/org.chromium.Chromium", "a Flatpak"),
    ("/var/lib/flatpak/app/com.google.Chrome", "a Flatpak"),
];

/// An installed Chrome or Chromium.
#[derive(Clone, Debug)]
pub struct Browser {
    /// The real path of the directory that holds it, with its libraries and data.
    pub directory: PathBuf,
    /// Its program's name there.
    pub(crate) name: &'static str,
}

impl Browser {
    /// The first that is installed. One that a server could have planted is passed over.
    pub fn find(
        env: &HostEnv,
        home: Option<&Path>,
        tainted: &Tainted,
    ) -> Result<Self, SandboxError> {
        let packaged = PACKAGED.iter().map(|program| (PathBuf::new(), *program));
        let downloaded = playwright_cache(env, home).into_iter().flat_map(|it| builds(&it));
        let mut planted = None;
        for (base, program) in packaged.chain(downloaded) {
            let Some((directory, name)) = program.rsplit_once('/') else { continue };
            let Ok(walk) = Walk::of(&base.join(directory)) else { continue };
            let is_program = (walk.real.join(name).symlink_metadata())
                .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
            match tainted.planted_link(&walk) {
                _ if !is_program => {}
                Some(link) => planted = Some(link.path.clone()),
                None => return Ok(Self { directory: walk.real, name }),
            }
        }
        Err(not_found(planted))
    }

    /// Its program, on the host.
    pub fn program(&self) -> PathBuf {
        self.directory.join(self.name)
    }
}

fn playwright_cache(env: &HostEnv, home: Option<&Path>) -> Option<PathBuf> {
    let named = |name| env.get(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = || named("XDG_CACHE_HOME").or_else(|| Some(home?.join(".cache")));
    named("PLAYWRIGHT_BROWSERS_PATH").or_else(|| Some(cache()?.join("ms-playwright")))
}

/// Each build's directory, the newest first, with each path that its program may have there.
fn builds(cache: &Path) -> Vec<(PathBuf, &'static str)> {
    let mut found = Vec::new();
    for entry in cache.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let Some((kind, revision)) = name.to_str().and_then(|it| it.split_once('-')) else {
            continue;
        };
        let programs = PLAYWRIGHT.iter().filter(|(it, _)| *it == kind).flat_map(|(_, it)| *it);
        let revision = revision.parse::<u32>().ok();
        found.extend(programs.map(|program| (Reverse(revision), entry.path(), *program)));
    }
    found.sort();
    found.into_iter().map(|(_, directory, program)| (directory, program)).collect()
}

fn not_found(planted: Option<PathBuf>) -> SandboxError {
    let unusable = UNUSABLE.iter().find(|(path, _)| Path::new(path).symlink_metadata().is_ok());
    let why = match (planted, unusable) {
        (Some(link), _) => {
            format!("yours lies behind {}, a link that a server could have made", link.display())
        }
        (None, Some((path, kind))) => {
            format!("{path} is {kind}, which cannot start in the sandbox")
        }
        (None, None) => "none is installed".to_owned(),
    };
    SandboxError::policy(format!("--browser needs Chrome or Chromium, and {why}"))
        .with_help("run `npx playwright install chromium`, or install Google Chrome's .deb or .rpm")
}
