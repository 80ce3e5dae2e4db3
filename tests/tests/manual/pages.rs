//! The pages of the manual, and the fenced blocks in them.

use std::path::Path;

macro_rules! pages {
    ($($path:literal),+ $(,)?) => {
        &[$(Page { path: $path, text: include_str!(concat!("../../../", $path)) }),+]
    };
}

pub(crate) const PAGES: &[Page] = pages![
    "README.md",
    "SECURITY.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "docs/audit.md",
    "docs/architecture.md",
    "docs/denials.md",
    "docs/embedding.md",
    "docs/performance.md",
    "docs/platforms.md",
    "docs/protect.md",
    "docs/install.md",
    "docs/releasing.md",
    "docs/test-server.md",
    "docs/capacity.md",
    "docs/team.md",
    "docs/testing.md",
    "docs/reference/check.md",
    "docs/reference/cli.md",
    "docs/reference/clients.md",
    "docs/reference/compatibility.md",
    "docs/reference/config.md",
    "docs/reference/grants.md",
    "docs/reference/http.md",
    "docs/reference/network.md",
    "docs/reference/packages.md",
    "docs/reference/pins.md",
    "docs/reference/remote.md",
    "docs/reference/sandbox.md",
    "docs/reference/serve.md",
];

pub(crate) struct Page {
    pub(crate) path: &'static str,
    pub(crate) text: &'static str,
}

pub(crate) struct Block {
    /// The page and the line, for a failure's message.
    pub(crate) place: String,
    /// What follows the opening fence, such as `sh run`.
    pub(crate) info: &'static str,
    pub(crate) code: String,
}

impl Page {
    pub(crate) fn at(path: &str) -> Option<&'static Self> {
        PAGES.iter().find(|page| page.path == path)
    }

    pub(crate) fn blocks(&self) -> Vec<Block> {
        let (mut blocks, mut lines) = (Vec::new(), self.text.lines().zip(1..));
        while let Some((line, number)) = lines.next() {
            let Some(info) = fence(line) else { continue };
            let inside = lines.by_ref().take_while(|(line, _)| fence(line).is_none());
            let code = inside.map(|(line, _)| format!("{line}\n")).collect();
            blocks.push(Block { place: format!("{}:{number}", self.path), info, code });
        }
        blocks
    }

    /// The lines outside the blocks.
    pub(crate) fn prose(&self) -> impl Iterator<Item = &'static str> {
        let mut inside = false;
        self.text.lines().filter(move |line| {
            inside ^= fence(line).is_some();
            !inside
        })
    }
}

impl Block {
    pub(crate) fn language(&self) -> &str {
        self.info.split([' ', ',']).next().unwrap()
    }
}

fn fence(line: &str) -> Option<&str> {
    line.trim_start().strip_prefix("```")
}

/// The checkout, which the unprivileged run may be unable to read.
pub(crate) fn checkout() -> Option<&'static Path> {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().filter(|root| root.join("docs").is_dir())
}

#[test]
fn every_page_is_embedded_here_and_listed_in_the_readme() {
    for dir in ["docs", "docs/reference"] {
        for entry in checkout().iter().flat_map(|root| root.join(dir).read_dir().unwrap()) {
            let path = format!("{dir}/{}", entry.unwrap().file_name().display());
            assert!(!path.ends_with(".md") || Page::at(&path).is_some(), "add {path} to PAGES");
        }
    }
    let readme = Page::at("README.md").unwrap().text;
    for page in PAGES.iter().filter(|page| page.path != "README.md") {
        assert!(readme.contains(&format!("]({})", page.path)), "the README lacks {}", page.path);
    }
}
