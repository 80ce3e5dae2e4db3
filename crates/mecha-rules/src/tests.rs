//! The checker, on real directories.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::rules::protected::PROTECTED;
use crate::rules::secrets::SECRETS;
use crate::{Cause, Change, Checker, Permit, Policy, Reading, Scope, content};

const WRITABLE: Scope = Scope::Granted { writable: true };

struct Project {
    _dir: tempfile::TempDir,
    top: PathBuf,
}

impl Project {
    /// A name that ends in `/` is a directory.
    fn with(names: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        for name in names {
            let path = top.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if name.ends_with('/') { fs::create_dir_all(path) } else { fs::write(path, "") }
                .unwrap();
        }
        Self { _dir: dir, top }
    }

    fn checker(&self, scopes: &[(&str, Scope)], git_write: bool) -> Checker {
        let scopes = scopes.iter().map(|(name, scope)| (self.top.join(name).into(), *scope));
        let scopes = scopes.chain([(self.top.clone().into(), WRITABLE)]).collect();
        Checker::new(Policy { scopes, git_write, ..Policy::default() })
    }

    fn allows(&self, checker: &mut Checker, name: &str, change: Change) -> bool {
        checker.change(&self.top.join(name), change).is_ok()
    }

    fn writable(&self, name: &str) -> bool {
        self.allows(&mut self.checker(&[], false), name, Change::Write)
    }

    fn reading(&self, name: &str) -> Reading {
        self.checker(&[], false).reading(&self.top.join(name)).unwrap()
    }
}

#[test]
fn every_listed_name_holds_at_any_depth_and_in_any_case() {
    let project = Project::with(&[]);
    let protected = PROTECTED.iter().flat_map(|(_, names)| *names);
    for pattern in protected.chain(SECRETS) {
        assert_eq!(*pattern, pattern.to_lowercase());
        let name = pattern.replace('*', "x");
        for path in [name.clone(), format!("a/b/c/{}", name.to_uppercase())] {
            assert!(!project.writable(&path), "{path}");
            assert_eq!(project.reading(&path) == Reading::Secret, crate::is_secret(name.as_ref()));
        }
    }
    assert!(SECRETS.iter().all(|name| crate::is_secret(name.replace('*', "x").as_ref())));
}

#[test]
fn other_spellings_and_temporary_copies_count_as_the_name() {
    let project = Project::with(&[]);
    let spellings = [".mcp.j\u{17f}on", ".mcp\u{200b}.json", ".mcp.json. ", ".mcp.json::$DATA"];
    let copies = [".mcp.json~", ".mcp.json.tmp.41.1700", "..mcp.json.swp", "#.mcp.json#"];
    for name in spellings.into_iter().chain(copies) {
        assert!(!project.writable(name) && project.reading(name) == Reading::Secret, "{name}");
    }
    let ordinary =
        [".env.example", "mcp.json", ".github/workflows/ci.yml", "hooks/a", "a.tmp", "HEAD"];
    for name in ordinary {
        assert!(project.writable(name) && project.reading(name) == Reading::UnlessKey, "{name}");
    }
}

#[test]
fn a_flags_path_is_not_its_twin_in_another_case() {
    let project = Project::with(&["notes", "NOTES", "out/", ".claude/"]);
    let open = Scope::Open { writable: true };
    let mut checker = project.checker(&[("notes", Scope::Hidden), (".claude", open)], false);
    assert_eq!(checker.reading(&project.top.join("notes")), Ok(Reading::Hidden));
    assert_eq!(checker.reading(&project.top.join("NOTES")), Ok(Reading::UnlessKey));
    assert!(project.allows(&mut checker, ".claude/settings.json", Change::Write));
    assert!(!project.allows(&mut checker, ".CLAUDE/settings.json", Change::Write));
}

#[test]
fn nothing_can_be_moved_or_linked_so_that_a_name_comes_about() {
    let project = Project::with(&["app/deep/.vscode/", "plain/hooks/a", "key/id_rsa", "kept/in/"]);
    let mut checker = project.checker(&[("kept/in", Scope::Protected)], false);
    for name in ["app", "key", "kept"] {
        assert!(!project.allows(&mut checker, name, Change::Move), "{name}");
    }
    assert!(project.allows(&mut checker, "plain", Change::Move));
    assert!(!project.allows(&mut checker, ".github", Change::Replace));
    assert!(project.allows(&mut checker, ".github", Change::Write));
}

#[test]
fn git_write_opens_a_repository_but_not_its_hooks_or_config() {
    let project = Project::with(&["a/.git/HEAD", "a/.git/objects/", "a/.git/refs/", "b/.git/"]);
    let mut checker = project.checker(&[], true);
    for name in ["a/.git/index", "a/.git/HEAD", "a/.git/refs/heads/config"] {
        assert!(project.allows(&mut checker, name, Change::Replace) && !project.writable(name));
    }
    for name in
        ["a/.git/config.lock", "a/.git/hooks/x", "a/.git/commondir", "b/.git/HEAD", "c/.git"]
    {
        assert!(!project.allows(&mut checker, name, Change::Write), "{name}");
    }
    assert!(!project.allows(&mut checker, "a/.git/HEAD", Change::Remove));
}

#[test]
fn a_bare_repository_can_be_neither_completed_nor_changed() {
    let project =
        Project::with(&["half/HEAD", "half/refs/", "bare/HEAD", "bare/refs/", "bare/objects/"]);
    let half = project.top.join("half");
    let create =
        |name| crate::git_directory::check_new(fs::File::open(&half).unwrap(), &half.join(name));
    for name in ["objects", "commondir"] {
        assert_eq!(create(name).unwrap_err().cause, Cause::BareRepository);
    }
    assert!(create("config").is_ok() && project.writable("half/config"));
    assert!(!project.writable("bare/config") && !project.writable("bare/hooks/update"));
    assert!(!project.allows(&mut project.checker(&[], false), "bare", Change::Move));
}

#[test]
fn dependencies_are_read_only_apart_from_caches() {
    let project = Project::with(&["tools/env/pyvenv.cfg", "pyvenv.cfg"]);
    for name in ["tools/env/lib/a.py", "bin/python", "a/node_modules/b", "node_modules/b/.cache/c"]
    {
        assert!(!project.writable(name), "{name}");
    }
    assert!(project.writable("tools/lib/a.py") && project.writable("main.py"));
    let cache = project.top.join("node_modules/.vite");
    let permit = project.checker(&[], false).change(&cache.join("deps"), Change::Write);
    assert_eq!(permit, Ok(Permit::Cache(cache)));
}

#[test]
fn what_a_protected_link_or_a_repository_refers_to_is_protected() {
    let deep = "a/b/c/d";
    let project = Project::with(&["a/b/c/d/.git/HEAD", "app/node_modules/", "src/", "real/env"]);
    fs::write(project.top.join(deep).join(".git/config"), "[core]\nhooksPath = tools\n").unwrap();
    symlink("../shared/claude", project.top.join("app/.claude")).unwrap();
    symlink("../../src", project.top.join("app/node_modules/own")).unwrap();
    symlink("real/env", project.top.join(".env")).unwrap();
    for name in ["a/b/c/d/tools/pre-commit", "shared/claude/settings.json", "real/env"] {
        assert!(!project.writable(name), "{name}");
    }
    assert!(project.writable("src/a.js") && project.writable("shared/other"));
    assert!(!project.allows(&mut project.checker(&[], false), "shared", Change::Replace));
    for name in ["real/env", "shared/claude/settings.json"] {
        assert_eq!(project.reading(name), Reading::Secret, "{name}");
    }
    assert_eq!(project.reading("shared/claude/CLAUDE.md"), Reading::UnlessKey);
}

#[test]
fn a_private_key_is_known_by_its_content() {
    let project = Project::with(&[]);
    let is_key = |name: &str, start: &str| {
        let (path, text) = (project.top.join(name), format!("{start}\n{}\n", "A".repeat(200)));
        fs::write(&path, &text).unwrap();
        content::is_private_key(&path, &fs::File::open(&path).unwrap(), text.len() as u64).unwrap()
    };
    let after_certificate = "-----BEGIN CERTIFICATE-----\nAA\n-----BEGIN EC PRIVATE KEY-----";
    assert!(is_key("deploy", "-----BEGIN OPENSSH PRIVATE KEY-----"));
    assert!(!is_key(
        "a.json",
        &format!("-----BEGIN PRIVATE KEY----- {}", "is a header ".repeat(30))
    ));
    assert!(is_key("both.PEM", after_certificate));
    assert!(
        !is_key("ca.pem", "-----BEGIN CERTIFICATE-----") && !is_key("notes.md", after_certificate)
    );
}

#[test]
fn the_placeholder_is_one_comment_whatever_the_path() {
    let text = String::from_utf8(content::placeholder(Path::new("/w/a\nKEY=1 b/.env"))).unwrap();
    assert!(text.starts_with("# mecha") && text.ends_with("--ro '/w/a?KEY=1 b/.env'\n"), "{text}");
}
