//! What popular servers need. The facts are in `catalogue.toml`, which explains each key.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

/// A server, or a service that any server with one of its variables uses.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct KnownServer {
    package: String,
    commands: Vec<String>,
    version: String,
    pub(crate) tested: bool,
    pub(crate) workspace: bool,
    pub(crate) needs_files: bool,
    pub(crate) browser: bool,
    pub(crate) hosts: Vec<String>,
    pub(crate) git_write: bool,
    pub(crate) variables: Vec<String>,
    pub(crate) secret: Option<String>,
    pub(crate) programs: BTreeMap<String, String>,
    pub(crate) writes: Vec<String>,
    pub(crate) login: Option<Login>,
    pub(crate) note: Option<String>,
    pub(crate) unfit: Option<Unfit>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Login {
    pub(crate) paths: Vec<String>,
    pub(crate) unless: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Unfit {
    pub(crate) with: Vec<String>,
    pub(crate) why: String,
}

#[derive(Default, Deserialize)]
struct Catalogue {
    server: Vec<KnownServer>,
    service: Vec<KnownServer>,
}

static CATALOGUE: LazyLock<Catalogue> =
    LazyLock::new(|| toml::from_str(include_str!("catalogue.toml")).unwrap_or_default());

/// Programs that start what a later word names.
const RUNNERS: [&str; 13] = [
    "npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "node", "uv", "uvx", "pipx", "python",
    "env",
];
const VERBS: [&str; 5] = ["exec", "x", "dlx", "run", "tool"];
/// Their flags whose value is not what they start.
const FLAGS_WITH_VALUE: [&str; 6] =
    ["--directory", "--project", "--python", "--with", "--registry", "--index-url"];

impl KnownServer {
    /// The server that a command line starts. A name among the server's own arguments is none.
    pub(crate) fn started_by(words: &[&str]) -> Option<&'static Self> {
        let is_runner = |word: &str| {
            let name = file_name(word).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            RUNNERS.contains(&name) || VERBS.contains(&word)
        };
        if let Some(behind) = mecha_runtimes::behind_wrappers(words) {
            return Self::started_by(&behind.words.iter().map(String::as_str).collect::<Vec<_>>());
        }
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if FLAGS_WITH_VALUE.contains(word) {
                words.next();
            } else if !word.starts_with('-') && !is_runner(word) {
                return CATALOGUE.server.iter().find(|known| known.is_named_by(word));
            }
        }
        None
    }

    /// The services that a variable of this name belongs to.
    pub(crate) fn services_of(variable: &str) -> impl Iterator<Item = &'static Self> {
        CATALOGUE.service.iter().filter(move |it| it.variables.iter().any(|name| name == variable))
    }

    /// Where a grant for it comes from, and how far that was checked.
    pub(crate) fn source(&self) -> String {
        let checked = if self.tested { "tested" } else { "only read" };
        format!("catalogue: {} {}, {checked}", self.package, self.version)
    }

    fn is_named_by(&self, word: &str) -> bool {
        if word.contains(&format!("node_modules/{}/", self.package)) {
            return true;
        }
        let name = if word.starts_with('@') { word } else { file_name(word) };
        let version = name.match_indices(['@', '=', '<', '>', '~', '[']).find(|(at, _)| *at > 0);
        let name = name[..version.map_or(name.len(), |(at, _)| at)].replace('_', "-");
        name == self.package || self.commands.contains(&name)
    }
}

pub(crate) fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_is_complete_and_its_hosts_are_valid() {
        let all: Catalogue = toml::from_str(include_str!("catalogue.toml")).unwrap();
        assert!(all.server.len() >= 25);
        let mut hosts = all.server.iter().chain(&all.service).flat_map(|known| &known.hosts);
        assert!(hosts.all(|host| mecha_config::parse_host(host).is_ok()));
        for known in &all.server {
            assert!(!known.version.is_empty(), "{}", known.package);
            assert!(known.tested || known.secret.is_none(), "{}", known.package);
            assert_eq!(
                KnownServer::started_by(&["npx", &known.package]).unwrap().package,
                known.package
            );
        }
    }

    #[test]
    fn a_server_is_known_by_what_is_started_and_not_by_its_arguments() {
        let found =
            |line: &str| KnownServer::started_by(&line.split(' ').collect::<Vec<_>>()).is_some();
        for line in [
            "npx -y @modelcontextprotocol/server-memory@latest",
            "uv --directory /a tool run mcp-server-fetch==1",
            "/venv/bin/python3.12 -m mcp_server_git",
            "/opt/bin/mcp-server-filesystem /a",
            "/usr/bin/env A=1 bash -lc cd\t/a&&B=$C\texec\tuvx\tmcp-server-fetch|cat",
            "node /a/node_modules/tavily-mcp/build/index.js",
        ] {
            assert!(found(line), "{line}");
        }
        for line in
            ["other mcp-server-fetch", "npx @other/tavily-mcp", "uvx mcp-server-fetcher", "npx"]
        {
            assert!(!found(line), "{line}");
        }
    }
}
