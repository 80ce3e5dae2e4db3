//! The rules that depend on a file's bytes, and what a server reads in place of a secret.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memmem;

use crate::rules::secrets::KEY_BUNDLES;
use crate::shell_word;
use crate::spelling::Folded;

/// The sizes that a file with a private key can have.
pub const KEY_SIZES: std::ops::RangeInclusive<u64> = 100..=32 << 10;
/// No larger file is compared with its commit, or has its credentials taken out.
pub const MAX_BYTES: u64 = 16 << 20;

const BEGIN: &[u8] = b"-----BEGIN ";

/// Whether a regular file of this size holds a private key in PEM form.
pub fn is_private_key(path: &Path, file: &File, size: u64) -> io::Result<bool> {
    if !KEY_SIZES.contains(&size) {
        return Ok(false);
    }
    let name = Folded::new(path.file_name().unwrap_or_default().as_ref());
    let is_bundle = |name: &[u8]| KEY_BUNDLES.iter().any(|end| name.ends_with(end.as_bytes()));
    let anywhere = name.parts.first().is_some_and(|name| is_bundle(name));
    let mut bytes = vec![0; if anywhere { size as usize } else { 256 }];
    let length = file.read_at(&mut bytes, 0)?;
    let text = bytes[..length].trim_ascii_start();
    Ok(begins_key(text)
        || anywhere && memmem::find_iter(text, BEGIN).any(|at| begins_key(&text[at..])))
}

/// A text that only mentions the first line has no base64 after it.
fn begins_key(text: &[u8]) -> bool {
    let Some(rest) = text.strip_prefix(BEGIN) else { return false };
    let rest = &rest[..rest.len().min(256)];
    let label = rest.split(|byte| *byte == b'-').next().unwrap_or_default();
    let mut runs = rest.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/\\".contains(byte));
    memmem::find(label, b"PRIVATE KEY").is_some() && runs.any(|run| run.len() >= 40)
}

/// What a secret reads as. An error would crash the servers that load `.env`, and an empty file
/// would mislead the model.
pub fn placeholder(path: &Path) -> Vec<u8> {
    let path = shell_word(&path.to_string_lossy().replace(char::is_control, "?"));
    format!("# mecha hides this file, which may hold secrets. To show it, add --ro {path}\n").into()
}

/// Whether a secret with these bytes can be read from its repository anyway.
pub fn is_committed(path: &Path, bytes: &[u8]) -> bool {
    mecha_git::is_committed(path, bytes)
}

/// A git config or reflog without its credentials, if it has any. It keeps its length, since libgit2 expects
/// as many bytes as `stat` gave.
pub fn git_config(bytes: &[u8]) -> Option<Vec<u8>> {
    // A reflog starts with an object's id, and records the URL of a `git pull` as it was typed.
    let mut config =
        match bytes.first_chunk::<40>().is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit)) {
            true => Some(mecha_git::clean_urls(bytes)).filter(|clean| clean != bytes)?,
            false => mecha_git::without_credentials(bytes)?,
        };
    config.resize(config.len().max(bytes.len()), b'\n');
    Some(config)
}
