//! `--junit FILE`: a test suite for each server, and a test case for each step.

use std::io::{self, Write};
use std::path::Path;

use mecha_harness::check::{Code, Step, Verdict};
use mecha_state::AtomicFile;

use crate::failure::Failure;

/// With no verdict, the report says that the check did not finish.
pub(super) fn write(path: &Path, verdicts: &[Verdict]) -> Result<(), Failure> {
    let unfinished = [Verdict::misconfigured("mecha-run", "the check did not finish")];
    let written = match (is_device(path), verdicts) {
        (true, []) => Ok(()),
        (true, _) => append(path, &report(verdicts)),
        (false, []) => replace(path, &report(&unfinished)),
        (false, _) => replace(path, &report(verdicts)),
    };
    written.map_err(|error| Failure::usage(format!("`--junit {}`: {error}", path.display())))
}

fn is_device(path: &Path) -> bool {
    (path.starts_with("/dev") && !path.starts_with("/dev/shm")) || path.starts_with("/proc")
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    std::fs::File::options().append(true).open(path)?.write_all(text.as_bytes())
}

/// The file may lie in a workspace, where a server could leave a link or a report in its place.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    AtomicFile::beside(path, 0o666)?.holding(text)?.commit_unsynced().map(drop)
}

fn report(verdicts: &[Verdict]) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!("<testsuites name=\"mecha-run check\" {}>\n", counts(verdicts));
    for verdict in verdicts {
        let (server, counts) = (escaped(&verdict.server), counts(std::slice::from_ref(verdict)));
        xml += &format!("  <testsuite name=\"{server}\" {counts}>\n");
        xml.extend(verdict.steps.iter().map(|step| case(&server, step)));
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn counts(verdicts: &[Verdict]) -> String {
    let tests: usize = verdicts.iter().map(|verdict| verdict.steps.len()).sum();
    let failures = verdicts.iter().filter(|verdict| !verdict.passed()).count();
    format!("tests=\"{tests}\" failures=\"{failures}\" errors=\"0\"")
}

fn case(server: &str, Step { stage, code, detail, duration, .. }: &Step) -> String {
    let (detail, word, time) = (escaped(detail), code.word(), duration.as_secs_f64());
    let inside = match code {
        Code::Ok => format!("<system-out>{detail}</system-out>"),
        _ => format!(
            "<failure type=\"{word}\" message=\"{detail}\">exit code {}: {detail}</failure>",
            code.number()
        ),
    };
    format!(
        "    <testcase classname=\"{server}\" name=\"{stage}\" time=\"{time:.3}\">{inside}</testcase>\n"
    )
}

/// As the text of an element or an attribute.
fn escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            // XML has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}
