//! What a run showed, as the catalogue's marks and as the manual's table.

use std::fs;

use super::Outcome;
use crate::{Result, cargo};

const CATALOGUE: &str = "crates/mecha-adopt/src/catalogue.toml";
const MARK: &str = "\ntested = true";
const PAGE: &str = "docs/reference/compatibility.md";
/// The table and its total are the end of the page.
const HEADING: &str = "| server | version | after `protect` | token | hints that restore it |\n";

pub(super) fn result(outcome: &Outcome) -> String {
    match (&outcome.failed, outcome.verdict.as_str()) {
        (Some(step), _) => format!("FAILED at `{step}`"),
        (None, "protected") => "works".to_owned(),
        (None, _) => format!("works after `{}`", outcome.fix.join(" ")),
    }
}

pub(super) fn total(outcomes: &[Outcome]) -> String {
    let working = Vec::from_iter(outcomes.iter().filter(|it| it.works()));
    let at_once = working.iter().filter(|it| it.fix.is_empty()).count();
    let (working, all) = (working.len(), outcomes.len());
    format!("{working} of {all} do real work, {at_once} of them after `protect` and nothing else.")
}

pub(super) fn table(outcomes: &[Outcome]) -> Result<()> {
    let path = cargo::root().join(PAGE);
    let page = fs::read_to_string(&path)?;
    let (before, _) = page.split_once(HEADING).ok_or(format!("{PAGE} has no table"))?;
    let row = |it: &Outcome| {
        let token = if it.has_stand_in { "stand-in" } else { "" };
        let hints = it.hints.as_ref().map_or(String::new(), |hints| hints.len().to_string());
        format!("| `{}` | {} | {} | {token} | {hints} |\n", it.package, it.version, result(it))
    };
    let rows: String = outcomes.iter().map(row).collect();
    let total = total(outcomes);
    Ok(fs::write(path, format!("{before}{HEADING}|---|---|---|---|---|\n{rows}\n{total}\n"))?)
}

/// Writes the marks after a whole run, or else fails if one of these cases has the wrong mark.
pub(super) fn catalogue(outcomes: &[Outcome], writes: bool) -> Result<()> {
    let path = cargo::root().join(CATALOGUE);
    let mut tables = Vec::new();
    for table in fs::read_to_string(&path)?.split("\n\n") {
        let package = table.lines().find_map(|line| line.strip_prefix("package = "));
        // PyPI takes a dot in a name for a hyphen.
        let package = package.map(|name| name.trim_matches('"').replace('.', "-"));
        let ran = outcomes.iter().find(|it| Some(it.package.replace('.', "-")) == package);
        if let Some(ran) = ran.filter(|it| !writes && it.works() != table.contains(MARK)) {
            return Err(
                format!("{} has the wrong mark; run all cases with --record", ran.case).into()
            );
        }
        let mark = |line: &str| match ran.filter(|it| it.works() && line.starts_with("version = "))
        {
            Some(worked) => format!("version = {:?}{MARK}", worked.version),
            None => line.to_owned(),
        };
        tables.push(Vec::from_iter(table.replace(MARK, "").split('\n').map(mark)).join("\n"));
    }
    if writes {
        fs::write(path, tables.join("\n\n"))?;
    }
    Ok(())
}
