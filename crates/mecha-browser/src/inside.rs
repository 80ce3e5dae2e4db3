//! The files and variables that lead a server to the browser.

use std::collections::BTreeSet;
use std::fs::canonicalize;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::find::PACKAGED;
use crate::{Browser, playwright};

/// Where the browser's directory is mounted.
pub const DIRECTORY: &str = "/mecha/browser/installed";
/// The script that starts it.
const SCRIPT: &str = "/mecha/browser/chrome";
/// Stands for Playwright's cache. It must be writable, since some versions keep profiles there.
pub const PLAYWRIGHT_CACHE: &str = "/mecha/browser/playwright";
/// Fontconfig's index of the system's fonts. Every server has the fonts themselves.
pub const FONT_CACHE: &str = "/var/cache/fontconfig";
/// For Puppeteer, Lighthouse, Karma, Playwright's server, and Playwright as a library.
pub const VARIABLES: [(&str, &str); 5] = [
    ("PUPPETEER_EXECUTABLE_PATH", SCRIPT),
    ("CHROME_PATH", SCRIPT),
    ("CHROME_BIN", SCRIPT),
    ("PLAYWRIGHT_MCP_EXECUTABLE_PATH", SCRIPT),
    (playwright::VARIABLE, PLAYWRIGHT_CACHE),
];
/// Without a writable workspace, Playwright's server would name a screenshot relative to its private
/// home. With these, it is a saved file, whose path on the host the user is told.
pub const OUTPUT_VARIABLES: [(&str, &str); 2] =
    [("PLAYWRIGHT_MCP_OUTPUT_DIR", "/tmp/playwright"), ("PLAYWRIGHT_MCP_FILE_PATHS", "absolute")];

/// The packages' own scripts, which read settings that a server does not have.
const COMMANDS: [&str; 4] = [
    "/usr/bin/chromium",
    "/usr/bin/chromium-browser",
    "/usr/bin/google-chrome",
    "/usr/bin/google-chrome-stable",
];

/// Where Chromium, Chrome and Chrome for Testing read their policies.
const POLICIES: [&str; 3] = [
    "/etc/chromium/policies/managed/mecha.json",
    "/etc/opt/chrome/policies/managed/mecha.json",
    "/etc/opt/chrome_for_testing/policies/managed/mecha.json",
];

impl Browser {
    /// Each path that is to hold the script or the policies, with that content. `package` is where
    /// the server is installed. `certificates` is PEM text with more CAs to trust, since the
    /// browser reads none of OpenSSL's variables.
    pub fn files(&self, package: Option<&Path>, certificates: &str) -> Vec<(PathBuf, String)> {
        let program = Path::new(DIRECTORY).join(self.program.file_name().unwrap_or_default());
        let script = include_str!("start.sh").replace("@PROGRAM@", &program.to_string_lossy());
        // Playwright's and Puppeteer's `chrome` channel is the first of the packages, and no other.
        let mut scripts = BTreeSet::from([SCRIPT, PACKAGED[0]].map(PathBuf::from));
        // A command is often a link into a directory that the server does not have.
        let installed = PACKAGED.iter().chain(&COMMANDS).filter_map(|it| canonicalize(it).ok());
        scripts.extend(installed.filter(|path| path.is_file()));
        let wanted = package.map(playwright::wanted_by).unwrap_or_default();
        let cached = self.in_cache.iter().chain(&wanted);
        scripts.extend(cached.map(|path| Path::new(PLAYWRIGHT_CACHE).join(path)));
        let policies = policies(certificates);
        (scripts.into_iter().map(|path| (path, script.clone())))
            .chain(POLICIES.map(|path| (path.into(), policies.clone())))
            .collect()
    }
}

/// They turn off the requests that the browser makes for itself, each of which would be refused.
fn policies(certificates: &str) -> String {
    let base64 = |block: &str| Some(block.split_once("-----")?.0.split_whitespace().collect());
    let blocks = certificates.split("-----BEGIN CERTIFICATE-----").skip(1);
    json!({
        "CACertificates": blocks.filter_map(base64).collect::<Vec<String>>(),
        "BrowserNetworkTimeQueriesEnabled": false,
        "BrowserSignin": 0,
        "ComponentUpdatesEnabled": false,
        "DnsOverHttpsMode": "off",
        "MetricsReportingEnabled": false,
        "NetworkPredictionOptions": 2,
        "PasswordLeakDetectionEnabled": false,
        "SafeBrowsingProtectionLevel": 0,
        "SpellcheckEnabled": false,
        "TranslateEnabled": false,
    })
    .to_string()
}
