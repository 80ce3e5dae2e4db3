//! The store, with made-up installations.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use mecha_config::SandboxConfig;
use tempfile::TempDir;

use super::entry::{Entry, PendingInstall, Role};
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

async fn attempt(entry: &Entry) -> PendingInstall<'_> {
    let attempt = entry.lock().await.unwrap().begin().unwrap();
    fs::create_dir(attempt.dir.join("bin")).unwrap();
    fs::write(attempt.dir.join("bin/notes"), "code").unwrap();
    attempt
}

async fn install(entry: &Entry, platform: &str, version: &str) {
    let installed = Installed {
        version: version.into(),
        revision: version.into(),
        integrity: None,
        program: "bin/notes".into(),
        bin: "bin".into(),
        tree: None,
    };
    attempt(entry)
        .await
        .commit(&recipe(), platform, installed, &Default::default(), Role::Current)
        .await
        .unwrap();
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
    assert_eq!((version(&entry, "image"), entry.revision().as_deref()), (None, Some("2")));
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
    assert_eq!((version(&entry, NATIVE), entry.revision().as_deref()), (None, Some("1")));
}

/// Replaces one value in the entry's only record.
fn edit_record(entry: &Entry, pointer: &str, value: serde_json::Value) {
    let mut paths = fs::read_dir(&entry.dir).unwrap().map(|found| found.unwrap().path());
    let path = paths.find(|path| path.extension().is_some_and(|ending| ending == "json")).unwrap();
    let mut record: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    *record.pointer_mut(pointer).unwrap() = value;
    fs::write(path, record.to_string()).unwrap();
}

#[tokio::test]
async fn a_record_cannot_name_anything_outside_its_installation() {
    for (pointer, value) in [
        ("/installed/program", "/bin/sh"),
        ("/installed/bin", ".."),
        ("/id", "../other"),
        ("/id", "0000aaaa"),
    ] {
        let (_home, _, entry) = store();
        install(&entry, NATIVE, "1").await;
        let real = entry.open(NATIVE).unwrap().dir;
        fs::create_dir_all(entry.dir.join("../other/bin")).unwrap();
        for file in ["../other/bin/notes", "../other.use", "0000aaaa.use"] {
            fs::write(entry.dir.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink(real, entry.dir.join("0000aaaa")).unwrap();
        edit_record(&entry, pointer, value.into());
        assert!(entry.open(NATIVE).is_none(), "{value}");
    }
}

#[tokio::test]
async fn a_record_that_cannot_be_read_keeps_its_installation() {
    let (_home, store, entry) = store();
    install(&entry, NATIVE, "1").await;
    edit_record(&entry, "/format", 9.into());
    fs::create_dir(entry.dir.join("0000aaaa.scratch")).unwrap();
    drop(entry.lock().await.unwrap());
    store.prune(Duration::from_secs(3600)).unwrap();
    edit_record(&entry, "/format", 1.into());
    assert_eq!((version(&entry, NATIVE).as_deref(), installations(&entry)), (Some("1"), 1));
}
