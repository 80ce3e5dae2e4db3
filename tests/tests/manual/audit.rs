//! The audit guide stays short enough to read, and true to the code.

use std::collections::BTreeSet;
use std::path::Path;

use mecha::sandbox::{Backend, SandboxConfig};
use mecha_harness::suite::{self, Verdict};
use mecha_tests::peers;

use crate::pages::{Page, checkout};

fn guide() -> &'static str {
    Page::at("docs/audit.md").unwrap().text
}

fn sources(dir: &Path) -> String {
    let source = |entry: std::io::Result<std::fs::DirEntry>| match entry.unwrap().path() {
        path if path.is_dir() => sources(&path),
        path if path.extension().is_some_and(|end| end == "rs") => {
            std::fs::read_to_string(path).unwrap()
        }
        _ => String::new(),
    };
    dir.read_dir().unwrap().map(source).collect()
}

#[test]
fn its_files_come_to_at_most_5000_lines() {
    let Some(root) = checkout() else { return };
    let links = guide().split("](../").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    let files: BTreeSet<_> = links.filter(|link| link.ends_with(".rs")).collect();
    let lines = |file| std::fs::read_to_string(root.join(file)).unwrap().lines().count();
    let lines: usize = files.iter().map(lines).sum();
    assert!((1..=5_000).contains(&lines), "{lines} lines in {} files", files.len());
}

#[test]
fn every_step_has_tests_that_exist() {
    let Some(root) = checkout() else { return };
    let code = sources(&root.join("tests/tests")) + &sources(&root.join("crates"));
    let rows = guide().lines().map(|line| line.split(" | ").collect::<Vec<_>>());
    let steps: Vec<_> =
        rows.filter(|cells| cells[0].trim_start_matches("| ").parse::<u8>().is_ok()).collect();
    assert!(steps.len() > 20);
    for test in steps.iter().flat_map(|cells| cells[3].split('`').skip(1).step_by(2)) {
        assert!(code.contains(&format!("fn {test}(")), "there is no test {test}");
    }
}

#[tokio::test]
async fn every_check_that_the_native_backend_stops_is_explained() {
    let Some(()) = peers::native() else { return };
    let run = |kind| suite::run(SandboxConfig { kind, ..Default::default() });
    let (control, native) =
        (run(Backend::None).await.unwrap(), run(Backend::Native).await.unwrap());
    let stopped = native.titles(&control, &[Verdict::Stopped, Verdict::NotShown, Verdict::Gap]);
    assert!(stopped.len() > 40);
    for title in stopped {
        let is_listed = |end| guide().contains(&format!(" {title}{end}"));
        assert!(is_listed(";") || is_listed(" |"), "{title}");
    }
}
