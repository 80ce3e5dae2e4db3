//! Config files, read as a user of the crate reads them.
#![cfg(test)]

mod clients;
mod detection;
mod encodings;
mod host_files;
mod lock;
mod mcp_servers;
mod mecha_toml;
mod outline;
mod places;
mod remote;

use std::path::PathBuf;

use mecha_config::{ConfigError, ConfigFile, Definition, Loader};

/// A value that no message may hold.
const SECRET: &str = "hunter2";

fn loader() -> Loader {
    Loader::new([("HOME", "/home/u"), ("TOKEN", SECRET), ("EMPTY", ""), ("AGAIN", "${TOKEN}")])
}

/// A directory to write config files in.
struct Folder {
    path: PathBuf,
    _removed_on_drop: tempfile::TempDir,
}

impl Folder {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { path: dir.path().canonicalize().unwrap(), _removed_on_drop: dir }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        std::fs::create_dir_all(self.path.join(name).parent().unwrap()).unwrap();
        std::fs::write(self.path.join(name), content).unwrap();
        self.path.join(name)
    }

    fn load(&self, name: &str, content: impl AsRef<[u8]>) -> Result<ConfigFile, ConfigError> {
        loader().load(self.write(name, content))
    }
}

fn definition(file: &ConfigFile, name: &str) -> Result<Definition, ConfigError> {
    file.entries.iter().find(|entry| entry.name == name).unwrap().definition.clone()
}

#[track_caller]
fn assert_blames(error: &ConfigError, line: usize, words: &str) {
    let message = error.to_string();
    assert!(message.starts_with(&format!("{}:{line}: ", error.path().display())), "{message}");
    assert!(error.path().is_absolute(), "{message}");
    assert!(message.contains(words), "{words:?} is not in: {message}");
    assert!(!format!("{message} {error:?}").contains(SECRET), "{message}");
}

#[test]
fn the_users_file_is_never_found_through_a_relative_path() {
    let found = |xdg| Loader::new([("HOME", "/home/u"), ("XDG_CONFIG_HOME", xdg)]).user_file();
    assert_eq!(found("/xdg"), Some("/xdg/mecha/mecha.toml".into()));
    assert_eq!(found("."), Some("/home/u/.config/mecha/mecha.toml".into()));
    assert_eq!(Loader::new([("HOME", "")]).user_file(), None);
}

#[test]
fn passing_a_limit_names_it() {
    let folder = Folder::new();
    let text = r#"{"mcpServers": {}, "x": [[[]]]}"#;
    let path = folder.write("a.json", text);
    let size = text.len() as u64;
    assert!(loader().max_bytes(size).max_depth(4).load(&path).is_ok());
    let error = |loader: Loader| loader.load(&path).unwrap_err().to_string();
    assert!(error(loader().max_bytes(size - 1)).contains("`config_bytes`"));
    assert!(error(loader().max_depth(3)).contains("`json_depth`"));
}

#[test]
fn endless_nesting_is_an_error_and_no_crash() {
    let deep = "[".repeat(100_000);
    assert!(Folder::new().load("a.json", &deep).unwrap_err().cause().contains("nests"));
    assert!(Folder::new().load("a.toml", format!("a = {deep}")).is_err());
}

proptest::proptest! {
    #[test]
    fn a_damaged_file_never_causes_a_panic(
        json: bool,
        at in 0_usize..400,
        cut in 0_usize..8,
        bytes in proptest::collection::vec(proptest::num::u8::ANY, 0..4),
    ) {
        let mut content = if json { encodings::JSON } else { encodings::TOML }.as_bytes().to_vec();
        let at = at % content.len();
        content.splice(at..content.len().min(at + cut), bytes);
        if let Err(error) = Folder::new().load("config", content) {
            proptest::prop_assert!(error.line().is_some());
        }
    }
}
