//! `mecha.lock`.

use std::fs;
use std::path::PathBuf;

use mecha_config::{
    ConfigErrorKind, Json, Lock, Pin, PinnedCode, PinnedImage, PinnedPackage, PinnedTool, ToolForm,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Folder, assert_blames, definition, loader};

const CONFIG: &str = "servers.a.command = 'a'\nservers.b.command = 'b'";
const TREE: &str = r#"{"python": ">=3.12", "packages": {"q": {"name": "q", "version": "2", "hashes": ["h"],
    "source": "s", "scripts": true, "marker": "m", "npm": {"os": ["linux"], "bin": {"q": "q.js"}}}}}"#;

fn pin(definition: Json) -> Pin {
    let some = |text: &str| Some(text.to_owned());
    let (name, request) = ("p".into(), "r".into());
    let package = PinnedPackage {
        name,
        request,
        version: some("1"),
        revision: some("c"),
        integrity: some("h"),
        tree: Some(mecha_config::PinnedTree::parse(TREE).unwrap().into()),
    };
    let image = PinnedImage { name: "i".into(), id: "sha256:1".into(), digest: some("i@sha256:2") };
    let definition = Json::object([("x", definition)]);
    let forms = [None, some("f")].map(|sha256| ToolForm { definition: definition.clone(), sha256 });
    Pin {
        context: Some(
            [(
                "instructions".into(),
                PinnedTool {
                    optional: false,
                    forms: vec![ToolForm { definition: Json::Object(Vec::new()), sha256: None }],
                },
            )]
            .into(),
        ),
        code: PinnedCode { package: Some(package), image: Some(image) },
        grants: ["network".to_owned()].into(),
        tools: [("t".to_owned(), PinnedTool { optional: true, forms: forms.into() })].into(),
    }
}

fn insert(lock: &mut Lock, config: &str, pin: Pin) {
    lock.configs.entry(config.to_owned()).or_default().insert("a".to_owned(), pin);
}

fn pinned(folder: &Folder, pin: Pin) -> PathBuf {
    let path = folder.path.join("mecha.lock");
    loader().update_lock(&path, |lock| insert(lock, "mecha.toml", pin)).unwrap();
    path
}

#[test]
fn a_pin_reaches_its_own_server_and_its_launches_however_git_checked_it_out() {
    let (folder, pin) = (Folder::new(), pin(Json::Text("one\r\ntwo".into())));
    let text = fs::read_to_string(pinned(&folder, pin.clone())).unwrap();
    for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
        folder.write("mecha.lock", text);
        let file = folder.load("mecha.toml", CONFIG).unwrap();
        let [a, b] = ["a", "b"].map(|name| definition(&file, name).unwrap());
        assert_eq!((a.pin.as_ref(), &a.server.pinned, b.pin), (Some(&pin), &pin.code, None));
    }
    assert_eq!(definition(&folder.load("other.toml", CONFIG).unwrap(), "a").unwrap().pin, None);
}

#[test]
fn a_lock_that_cannot_be_used_fails_the_file() {
    for (text, words) in [
        (r#"{"format": 3, "other": 1}"#, "format 3 is not supported"),
        (r#"{"pins": {}}"#, "`format` is missing"),
        (r#"{"format": 1, "pins": {}, "rules": 1}"#, "unknown key `rules`"),
        (r#"{"format": 1, "pins": {"x": {"a": {"grants": []}}}}"#, "`tools` is missing"),
        (r#"{"format": 1, "pins": {"x": {}, "x": {}}}"#, "duplicate"),
    ] {
        let folder = Folder::new();
        let path = folder.write("mecha.lock", text);
        let error = folder.load("mecha.toml", CONFIG).unwrap_err();
        assert_blames(&error, 1, words);
        assert_eq!(error.path(), path);
    }
    let (link, directory) = (Folder::new(), Folder::new());
    std::os::unix::fs::symlink("nowhere", link.path.join("mecha.lock")).unwrap();
    fs::create_dir(directory.path.join("mecha.lock")).unwrap();
    for folder in [link, directory] {
        let error = folder.load("mecha.toml", CONFIG).unwrap_err();
        assert_eq!(error.kind(), ConfigErrorKind::Unreadable);
    }
}

#[test]
fn what_is_parsed_is_what_was_read() {
    let folder = Folder::new();
    let lock = pinned(&folder, pin(Json::Null));
    let snapshot = loader().read(folder.write("mecha.toml", CONFIG)).unwrap();
    folder.write("mecha.toml", "changed");
    fs::remove_file(lock).unwrap();
    assert!(definition(&loader().parse(&snapshot).unwrap(), "a").unwrap().pin.is_some());
}

#[test]
fn writers_lose_no_pin_and_a_reader_never_sees_half_a_lock() {
    let folder = Folder::new();
    let path = &pinned(&folder, pin(Json::Null));
    std::thread::scope(|scope| {
        let write = |index: usize| {
            let add = move |lock: &mut Lock| insert(lock, &index.to_string(), pin(Json::Null));
            scope.spawn(move || loader().update_lock(path, add).unwrap())
        };
        let writers: Vec<_> = (0..16).map(write).collect();
        while !writers.iter().all(|writer| writer.is_finished()) {
            loader().load_lock(path).unwrap();
        }
    });
    assert_eq!(loader().load_lock(path).unwrap().configs.len(), 17);
    assert_eq!(fs::read_dir(&folder.path).unwrap().count(), 1);
}

#[test]
fn a_lock_that_could_not_be_read_back_is_not_written() {
    let path = Folder::new();
    let path = path.path.join("mecha.lock");
    let add = |lock: &mut Lock| insert(lock, "mecha.toml", pin(Json::Null));
    let error = loader().max_bytes(100).update_lock(&path, add).unwrap_err();
    assert!(error.to_string().contains("`config_bytes`") && !path.exists());
}

fn json() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::Flag),
        "-?[1-9][0-9]{0,30}(\\.[0-9]{1,30})?(e-?[0-9]{1,4})?".prop_map(Json::Number),
        "(?s).{0,6}".prop_map(Json::Text),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::List),
            prop::collection::vec(("(?s).{0,2}", inner), 0..4).prop_map(Json::object),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_lock_gives_back_exactly_what_was_pinned(value in json()) {
        let (folder, pin) = (Folder::new(), pin(value));
        let lock = loader().load_lock(&pinned(&folder, pin.clone())).unwrap();
        prop_assert_eq!(lock.pin("mecha.toml", "a"), Some(&pin));
    }
}
