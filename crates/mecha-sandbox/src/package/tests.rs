//! The store, with made-up installations.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use mecha_config::SandboxConfig;
use tempfile::TempDir;

use super::entry::{Attempt, Entry};
use super::{Ecosystem, Installed, NATIVE, Recipe, Store};

fn recipe() -> Recipe {
    Recipe {
        ecosystem: Ecosystem::Npm,
        name: "notes".into(),
        specs: vec!["notes".into()],
        options: Vec::new(),
        command: None,
        args: Vec::new(),
    }
}

fn store() -> (TempDir, Store, Entry) {
    let home = tempfile::tempdir().unwrap();
    let store =
        Store::new(&[("HOME", home.path())].into_iter().collect(), &SandboxConfig::default());
    let entry = Entry::of(&home.path().join(".cache/mecha/packages/v1"), &recipe());
    (home, store, entry)
}

async fn attempt(entry: &Entry) -> Attempt<'_> {
    let attempt = entry.lock().await.unwrap().begin().unwrap();
    fs::create_dir(attempt.dir.join("bin")).unwrap();
    fs::write(attempt.dir.join("bin/notes"), "code").unwrap();
    attempt
}

async fn install(entry: &Entry, platform: &str, version: &str) {
    let installed = Installed {
        version: version.into(),
        pin: version.into(),
        integrity: None,
        program: "bin/notes".into(),
        bin: "bin".into(),
    };
    attempt(entry).await.commit(&recipe(), platform, installed).await.unwrap();
}

fn version(entry: &Entry, platform: &str) -> Option<String> {
    entry.open(platform).map(|found| found.installed.version)
}

fn installations(entry: &Entry) -> usize {
    fs::read_dir(&entry.dir)
        .unwrap()
        .filter(|found| found.as_ref().unwrap().path().is_dir())
        .count()
}

#[tokio::test]
async fn an_install_that_does_not_finish_leaves_the_earlier_one() {
    let (_home, _, entry) = store();
    install(&entry, NATIVE, "1").await;
    let unfinished = attempt(&entry).await;
    fs::set_permissions(unfinished.dir.join("bin"), PermissionsExt::from_mode(0o000)).unwrap();
    assert_eq!((version(&entry, NATIVE).as_deref(), installations(&entry)), (Some("1"), 2));
    assert!(entry.try_lock().unwrap().is_none(), "a second install waits");
    drop(unfinished);
    assert_eq!((version(&entry, NATIVE).as_deref(), installations(&entry)), (Some("1"), 1));
}

#[tokio::test]
async fn an_upgrade_spares_a_running_server_and_moves_every_platform() {
    let (_home, store, entry) = store();
    install(&entry, NATIVE, "1").await;
    install(&entry, "image", "1").await;
    let running = entry.open(NATIVE).unwrap();
    install(&entry, NATIVE, "2").await;
    assert!(running.dir.join("bin/notes").exists());
    assert_eq!((version(&entry, "image"), entry.pin().as_deref()), (None, Some("2")));
    drop(running);
    // A child that another test is starting may hold the lock for a moment more.
    while installations(&entry) > 1 {
        assert_eq!(store.prune(Duration::from_secs(3600)).unwrap(), []);
    }
    assert_eq!(version(&entry, NATIVE).as_deref(), Some("2"));
}

#[tokio::test]
async fn pruning_takes_neither_a_running_package_nor_a_home() {
    let (home, store, entry) = store();
    let data = home.path().join(".local/share/mecha/homes/v1/notes-1/home");
    fs::create_dir_all(&data).unwrap();
    install(&entry, NATIVE, "1").await;
    install(&entry, "image", "1").await;
    let running = entry.open(NATIVE).unwrap();
    while store.packages().len() > 1 {
        store.prune(Duration::ZERO).unwrap();
    }
    assert_eq!(store.packages()[0].dir.file_name(), running.dir.file_name());
    assert!(data.exists());
    assert!(store.remove_home("../v1").is_err() && data.exists());
    store.remove_home("notes-1").unwrap();
    assert_eq!(store.homes(), []);
}

#[tokio::test]
async fn a_venv_whose_interpreter_is_gone_is_installed_again_at_its_version() {
    let (home, _, entry) = store();
    install(&entry, NATIVE, "1").await;
    let python = home.path().join("python");
    fs::write(&python, "").unwrap();
    std::os::unix::fs::symlink(&python, entry.open(NATIVE).unwrap().dir.join("bin/python"))
        .unwrap();
    assert!(entry.open(NATIVE).is_some());
    fs::remove_file(python).unwrap();
    assert_eq!((version(&entry, NATIVE), entry.pin().as_deref()), (None, Some("1")));
}
