//! Names for what mecha stores. Users' data is found by them, so a change needs a migration.

use sha2::{Digest, Sha256};

/// A short, plain name by which a person can tell directories apart.
pub fn slug(label: &str) -> String {
    let last = label.rsplit('/').next().filter(|_| label.starts_with('@')).unwrap_or(label);
    last.chars().take(32).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
}

/// 128 bits of a hash of `parts`, each with its length so that no two lists give the same input.
pub fn digest(parts: &[&[u8]]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..16])
}
