//! Trust and config discovery, as an agent uses them.
#![cfg(test)]

use std::fs;
use std::path::{Path, PathBuf};

use mecha::config::{Definition, Loader, McpServerConfig, Pin};
use mecha::discover;
use mecha::trust::{self, TrustError};

/// A throwaway user, and the file of their project.
fn user_with_project() -> (tempfile::TempDir, Loader, PathBuf) {
    let home = tempfile::tempdir().unwrap();
    let loader = Loader::new([("HOME", home.path().to_str().unwrap())]);
    let file = home.path().join("project/mecha.toml");
    write(&file, "servers.project.command = 'a'");
    (home, loader, file)
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn is_untrusted(loader: &Loader, file: &Path) -> bool {
    matches!(trust::read(loader, file), Err(TrustError::Untrusted(_)))
}

#[test]
fn a_projects_servers_are_found_only_while_its_content_is_trusted() {
    let (home, loader, file) = user_with_project();
    let here = home.path().join("project/src");
    let servers = || -> Vec<_> {
        discover::load(&loader, &here).unwrap().entries.into_iter().map(|it| it.name).collect()
    };
    assert!(matches!(discover::load(&loader, &here), Err(TrustError::Untrusted(_))));
    write(&loader.user_file().unwrap(), "servers.own.command = 'a'");
    assert_eq!(servers(), ["own"]);

    let shown = loader.read(&file).unwrap();
    assert!(trust::summary(&loader, &shown).unwrap().contains(r#"server "project""#));
    trust::accept(&loader, &shown).unwrap();
    assert_eq!(servers(), ["own", "project"]);

    write(&file, "servers.project.command = 'b'");
    trust::accept(&loader, &shown).unwrap();
    assert_eq!(servers(), ["own"], "only what was shown is accepted");
}

#[test]
fn trust_is_read_and_revoked_through_a_link_to_the_project() {
    let (home, loader, file) = user_with_project();
    std::os::unix::fs::symlink("project", home.path().join("link")).unwrap();
    let linked = home.path().join("link/mecha.toml");
    trust::accept(&loader, &loader.read(&file).unwrap()).unwrap();
    trust::read(&loader, &linked).unwrap();
    trust::revoke(&loader, &linked).unwrap();
    assert!(is_untrusted(&loader, &file));
}

#[test]
fn only_its_own_update_of_the_lock_keeps_a_project_trusted() {
    let (_home, loader, file) = user_with_project();
    let snapshot = loader.read(&file).unwrap();
    trust::accept(&loader, &snapshot).unwrap();
    let pins = [("project".to_owned(), Pin::default())].into();
    trust::update_lock(&loader, &snapshot, |lock| _ = lock.configs.insert(snapshot.name(), pins))
        .unwrap();
    assert!(trust::read(&loader, &file).unwrap().lock().is_some());

    loader.update_lock(&snapshot.lock_path(), |lock| lock.configs.clear()).unwrap();
    assert!(is_untrusted(&loader, &file));
}

#[test]
fn a_commands_pin_is_found_only_for_that_command() {
    let (home, loader, _) = user_with_project();
    let command = |command: &str| {
        let server = McpServerConfig { command: command.into(), ..Default::default() };
        Definition::new(server, Default::default())
    };
    trust::save_command_pin(&loader, &command("a"), home.path(), Pin::default()).unwrap();
    for (mut definition, is_pinned) in [(command("a"), true), (command("b"), false)] {
        trust::load_command_pin(&loader, &mut definition, home.path()).unwrap();
        assert_eq!(definition.pin.is_some(), is_pinned);
    }
}
