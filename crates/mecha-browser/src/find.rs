//! Finding the installed browser.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use mecha_env::HostEnv;
use mecha_state::SandboxError;
use mecha_state::walk::{Tainted, Walk};

use crate::playwright;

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

/// Browsers that start only through a sandbox of their own, which cannot be entered from mecha's.
const UNUSABLE: [(&str, &str); 4] = [
    ("/snap/bin/chromium", "a snap"),
    ("/var/lib/snapd/snap/bin/chromium", "a snap"),
    ("/var/lib/flatpak/app/org.chromium.Chromium", "a Flatpak"),
    ("/var/lib/flatpak/app/com.google.Chrome", "a Flatpak"),
];

/// An installed Chrome or Chromium.
#[derive(Clone, Debug)]
pub struct Browser {
    /// The real path of its program, whose directory holds its libraries and data.
    pub program: PathBuf,
    /// The paths of the programs in the user's Playwright cache.
    pub(crate) in_cache: Vec<PathBuf>,
}

impl Browser {
    /// The first that is installed. One behind a link that a server could have made is passed over.
    pub fn find(
        env: &HostEnv,
        home: Option<&Path>,
        tainted: &Tainted,
    ) -> Result<Self, SandboxError> {
        let downloaded = playwright::installed(env, home);
        let in_cache = downloaded.iter().map(|(_, program)| program.clone()).collect();
        let downloaded = downloaded.iter().map(|(cache, program)| cache.join(program));
        let mut planted = None;
        for path in PACKAGED.iter().map(PathBuf::from).chain(downloaded) {
            // Its directory is mounted, so it must not itself be a link, which could lead anywhere.
            let is_program = (path.symlink_metadata())
                .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
            let Some(walk) = is_program.then(|| Walk::of(&path).ok()).flatten() else { continue };
            match tainted.planted_link(&walk) {
                Some(link) => planted = Some(link.path.clone()),
                None => return Ok(Self { program: walk.real, in_cache }),
            }
        }
        Err(not_found(planted))
    }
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
