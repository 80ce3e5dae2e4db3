//! Running the official suite, and finding its records.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

use super::plan::Leg;
use super::verdict::Verdict;
use crate::Result;

pub(super) struct Suite {
    package: PathBuf,
    /// The parent of the records.
    output: PathBuf,
    scratch: TempDir,
}

impl Suite {
    pub(super) fn new(peers: &Path, output: Option<&Path>) -> Result<Self> {
        let package = peers.join("conformance/node_modules/@modelcontextprotocol/conformance");
        let scratch = tempfile::tempdir()?;
        let output = std::path::absolute(output.unwrap_or(scratch.path()))?;
        fs::create_dir_all(&output)?;
        Ok(Self { package, output, scratch })
    }

    /// The scenarios that the suite scores for this leg.
    pub(super) fn required(&self, leg: &Leg) -> Result<Vec<String>> {
        let file = self.package.join(format!("requirements/{}.yaml", leg.revision));
        let names = items(&fs::read_to_string(&file)?, leg.side.name());
        if names.len() != leg.required {
            let (file, found, required) = (file.display(), names.len(), leg.required);
            return Err(format!("{leg}: {file} names {found} scenarios, not {required}").into());
        }
        Ok(names)
    }

    pub(super) fn test_server(
        &self,
        leg: &Leg,
        names: &[String],
        url: &str,
    ) -> Result<Vec<Verdict>> {
        if names.len() < leg.required {
            return names.iter().map(|name| self.test(leg, name, ["--url", url])).collect();
        }
        // One process for all. Its exit code says less than its records do.
        let (records, ended) = self.run(leg, &["--url", url, "--requirements", leg.revision])?;
        eprint!("{}", String::from_utf8_lossy(&ended.stderr));
        Ok(names.iter().map(|name| Verdict::read(name, find(&records, name))).collect())
    }

    /// One at a time: the suite would run them all at once, and some measure the client's delays.
    pub(super) fn test_client(
        &self,
        leg: &Leg,
        names: &[String],
        client: &Path,
    ) -> Result<Vec<Verdict>> {
        if !client.is_file() {
            return Err(format!("{} is not built", client.display()).into());
        }
        // The suite hands the command to a shell unquoted, so it gets a name without a directory.
        let link = self.scratch.path().join("client");
        if !link.exists() {
            std::os::unix::fs::symlink(client, link)?;
        }
        names.iter().map(|name| self.test(leg, name, ["--command", "exec ./client"])).collect()
    }

    fn test(&self, leg: &Leg, name: &str, [flag, target]: [&str; 2]) -> Result<Verdict> {
        let args = [flag, target, "--scenario", name, "--spec-version", leg.revision];
        let (records, ended) = self.run(leg, &args)?;
        Ok(Verdict::read(name, find(&records, name)).given(&ended))
    }

    /// Returns a new directory with the records of this run alone.
    fn run(&self, leg: &Leg, args: &[&str]) -> Result<(PathBuf, Output)> {
        let prefix = format!("{}-{}-", leg.revision, leg.side.name());
        let records = tempfile::Builder::new().prefix(&prefix).tempdir_in(&self.output)?.keep();
        let scratch = self.scratch.path();
        let mut node = Command::new("node");
        node.arg(self.package.join("dist/index.js")).arg(leg.side.name()).args(args);
        node.arg("--output-dir").arg(&records).current_dir(scratch).env_clear();
        node.env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", scratch);
        let ended = node.env("NODE_COMPILE_CACHE", scratch.join("cache")).output();
        Ok((records, ended.map_err(|error| format!("cannot run node: {error}"))?))
    }
}

/// The items of the top-level list `key` in a file of requirements.
fn items(yaml: &str, key: &str) -> Vec<String> {
    let lines = yaml.lines().filter(|line| !line.trim_start().starts_with('#'));
    let list = lines.skip_while(|line| line.strip_suffix(':') != Some(key)).skip(1);
    list.map_while(|line| line.strip_prefix("  - ")).map(Into::into).collect()
}

/// A scenario's directory: `[server-]NAME-TIME`, where the name may hold a slash.
fn find(records: &Path, scenario: &str) -> Option<PathBuf> {
    const TIME: usize = "-2026-01-01T00-00-00-000Z".len();
    let (group, name) = scenario.rsplit_once('/').unwrap_or(("", scenario));
    let is_its = |entry: &fs::DirEntry| {
        let found = entry.file_name().to_string_lossy().into_owned();
        let stem = found.get(..found.len().saturating_sub(TIME)).unwrap_or_default();
        stem == name || stem.strip_prefix("server-") == Some(name)
    };
    Some(fs::read_dir(records.join(group)).ok()?.flatten().find(is_its)?.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_scored_scenarios_of_one_side_are_required() {
        let yaml =
            "server:\n  - a\n  # why\n  - b\n\nclient:\n  - c\nnot_scored:\n  - scenario: d\n";
        assert_eq!(items(yaml, "server"), ["a", "b"]);
        assert_eq!(items(yaml, "client"), ["c"]);
    }

    #[test]
    fn a_scenario_does_not_pass_on_the_record_of_one_with_a_longer_name() {
        let records = tempfile::tempdir().unwrap();
        let record = records.path().join("auth/iss-supported-missing-2026-08-01T10-00-00-000Z");
        fs::create_dir_all(&record).unwrap();
        assert_eq!(find(records.path(), "auth/iss-supported-missing"), Some(record));
        assert_eq!(find(records.path(), "auth/iss-supported"), None);
    }
}
