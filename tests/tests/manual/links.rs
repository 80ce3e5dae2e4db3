//! Relative links, and the headings that they name.

use std::path::{Component, Path, PathBuf};

use crate::pages::{PAGES, Page, checkout};

fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().chars();
    let kept = kept.filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

fn resolves(from: &Page, link: &str) -> bool {
    let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
    let mut path = PathBuf::from(from.path);
    if !file.is_empty() {
        path.pop();
    }
    for part in Path::new(file).components() {
        match part {
            Component::ParentDir if !path.pop() => return false,
            Component::Normal(name) => path.push(name),
            _ => {}
        }
    }
    match Page::at(path.to_str().unwrap()) {
        Some(page) => {
            let mut headings = page.prose().filter(|line| line.starts_with('#'));
            fragment.is_empty() || headings.any(|heading| anchor(heading) == fragment)
        }
        None => checkout().is_none_or(|root| root.join(path).exists()),
    }
}

#[test]
fn every_relative_link_resolves() {
    let (mut count, mut broken) = (0, Vec::new());
    for page in PAGES {
        let links = page.prose().flat_map(|line| line.split("](").skip(1));
        for link in links.filter_map(|rest| Some(rest.split_once(')')?.0)) {
            count += 1;
            if !link.contains("://") && !resolves(page, link) {
                broken.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
    assert!(count > PAGES.len(), "only {count} links were found");
    assert!(!resolves(&PAGES[0], "docs/reference/cli.md#no-such-heading"), "the control must fail");
}
