//! Decisions, on made-up directory trees. What the kernel enforces is in the `resources` suite.

mod files;
mod placement;
mod scope;

use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;

use super::limit::Limit;
use super::refusal::Refusal;

const MEMORY: Limit = Limit::Memory(1 << 26);
const CPU: Limit = Limit::Cpu { quota: 50_000, period: 100_000 };
const TASKS: Limit = Limit::Tasks(12);

struct Tree {
    root: PathBuf,
    _removed_on_drop: tempfile::TempDir,
}

impl Tree {
    fn of(files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let tree = Self { root: dir.path().canonicalize().unwrap(), _removed_on_drop: dir };
        files.iter().for_each(|(path, text)| tree.write(path, text));
        tree
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }
}

#[track_caller]
fn refused(result: Result<impl Debug, Refusal>, words: &str) {
    let error = result.unwrap_err().of(&[MEMORY]).to_string();
    assert!(error.contains(words), "{error}");
}
