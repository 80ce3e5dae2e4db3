//! The arguments that name a program, as in `./wrap.sh ./server`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use mecha_state::untrusted::{self, Follow};

/// How a script, an ELF file and a Mach-O file start.
const MAGIC: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

/// Those among `args`, also in the forms `--run=./server` and `"./server --stdio"`.
pub fn executables(args: &[String], cwd: &Path, path: Option<&OsStr>) -> BTreeSet<String> {
    let is_found = |name: &str| match name.contains('/') {
        true => is_program(&cwd.join(name)),
        false => {
            let dirs = path.into_iter().flat_map(std::env::split_paths);
            dirs.chain([cwd.to_owned()]).any(|dir| is_program(&cwd.join(dir).join(name)))
        }
    };
    let names_one = |arg: &&String| {
        let value = match arg.starts_with('-') {
            true => arg.split_once('=').map(|(_, value)| value),
            false => Some(arg.as_str()),
        };
        value.is_some_and(|value| {
            is_found(value) || value.split_once(' ').is_some_and(|(first, _)| is_found(first))
        })
    };
    args.iter().filter(names_one).cloned().collect()
}

/// On some file systems every file is executable, and a `notes.db` that appears there is no program.
fn is_program(path: &Path) -> bool {
    let has_magic = || {
        let mut start = [0; 4];
        let file = path.canonicalize().and_then(|real| untrusted::open(&real, Follow::None));
        file.and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && MAGIC.iter().any(|magic| start.starts_with(magic))
    };
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
        && (path.extension().is_none() || has_magic())
}
