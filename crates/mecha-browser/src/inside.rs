//! The files and variables that lead a server to the browser.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::Browser;
use crate::find::PACKAGED;

/// Where the browser's directory is mounted.
pub const DIRECTORY: &str = "/mecha/browser/installed";
/// The script that starts it.
pub const SCRIPT: &str = "/mecha/browser/chrome";
/// Fontconfig's index of the system's fonts. Every server has the fonts themselves.
pub const FONT_CACHE: &str = "/var/cache/fontconfig";
/// Each names [`SCRIPT`]: for Puppeteer, Playwright's server, Lighthouse and Karma.
pub const VARIABLES: [&str; 4] =
    ["PUPPETEER_EXECUTABLE_PATH", "PLAYWRIGHT_MCP_EXECUTABLE_PATH", "CHROME_PATH", "CHROME_BIN"];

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
    /// Each path that is to hold the script or the policies, with that content. `certificates` is
    /// PEM text with more CAs to trust, since the browser reads none of OpenSSL's variables.
    pub fn files(&self, certificates: &str) -> Vec<(PathBuf, String)> {
        let script =
            include_str!("start.sh").replace("@PROGRAM@", &format!("{DIRECTORY}/{}", self.name));
        let known = PACKAGED.iter().chain(&COMMANDS).map(Path::new);
        // A command is often a link into a directory that the server does not have.
        let installed = known.filter_map(|path| path.canonicalize().ok());
        // Playwright and Puppeteer look for Chrome there, and nowhere else.
        let scripts: BTreeSet<_> = installed.chain([SCRIPT.into(), PACKAGED[0].into()]).collect();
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
        "SafeBrowsingProtectionLevel": 0,
    })
    .to_string()
}
