//! Git's index, whose layout is in gitformat-index(5).

use std::collections::BTreeMap;

use sha2::Digest;

/// An entry's times, device, inode, mode, owner and size.
const STAT_BYTES: usize = 40;
/// The stage of a conflict that holds what `HEAD` has.
const OURS: u16 = 2;
const ASSUME_VALID: u16 = 0x8000;
const EXTENDED: u16 = 0x4000;
const MAX_NAME_FIELD: usize = 0xfff;
const SKIP_WORKTREE: u16 = 0x4000;
/// It says that an entry may be a directory. All other extensions that are understood are caches.
const SPARSE: &[u8] = b"sdir";
/// Version 4 stores a name as a change to the last, so that a small file could fill the memory.
const MAX_NAMES_BYTES: usize = 256 << 20;

#[derive(Default)]
pub(crate) struct Index {
    /// By name and stage, which is git's order.
    entries: BTreeMap<(Vec<u8>, u16), Entry>,
    is_sparse: bool,
}

struct Entry {
    stat_and_id: Vec<u8>,
    assume_valid: u16,
    extended: u16,
}

impl Index {
    /// `None` if it is damaged, or split into two files. An object's id has `id_bytes`.
    pub(crate) fn parse(bytes: &[u8], id_bytes: usize) -> Option<Self> {
        let rest = &mut bytes.get(..bytes.len().checked_sub(id_bytes)?)?.strip_prefix(b"DIRC")?;
        let version = number(rest, 4).filter(|version| (2..=4).contains(version))?;
        let (mut this, mut name, mut names_bytes) = (Self::default(), Vec::new(), 0);
        for _ in 0..number(rest, 4)? {
            let before = rest.len();
            let stat_and_id = rest.split_off(..STAT_BYTES + id_bytes)?.to_vec();
            let flags = number(rest, 2)? as u16;
            let extended = if flags & EXTENDED == 0 { 0 } else { number(rest, 2)? as u16 };
            let kept = if version == 4 { name.len().checked_sub(varint(rest)?)? } else { 0 };
            name.truncate(kept);
            name.extend(rest.split_off(..rest.iter().position(|byte| *byte == 0)?)?);
            rest.split_off(..if version == 4 { 1 } else { 8 - (before - rest.len()) % 8 })?;
            names_bytes = Some(names_bytes + name.len()).filter(|sum| *sum <= MAX_NAMES_BYTES)?;
            let entry = Entry { stat_and_id, assume_valid: flags & ASSUME_VALID, extended };
            this.entries.insert((name.clone(), flags >> 12 & 3), entry);
        }
        while let Some(kind) = rest.split_off(..4) {
            let length = number(rest, 4)?;
            rest.split_off(..length)?;
            this.is_sparse |= kind == SPARSE;
            (kind == SPARSE || kind[0].is_ascii_uppercase()).then_some(())?;
        }
        Some(this)
    }

    pub(crate) fn to_bytes(&self, id_bytes: usize) -> Vec<u8> {
        let version: u32 = if self.entries.values().all(|it| it.extended == 0) { 2 } else { 3 };
        let count = self.entries.len() as u32;
        let mut bytes = [*b"DIRC", version.to_be_bytes(), count.to_be_bytes()].concat();
        for ((name, stage), Entry { stat_and_id, assume_valid, extended }) in &self.entries {
            let (start, length) = (bytes.len(), name.len().min(MAX_NAME_FIELD) as u16);
            let flags = assume_valid | stage << 12 | length;
            bytes.extend(stat_and_id);
            match extended {
                0 => bytes.extend(flags.to_be_bytes()),
                _ => bytes.extend([flags | EXTENDED, *extended].map(u16::to_be_bytes).concat()),
            }
            bytes.extend(name);
            bytes.resize(bytes.len() + 8 - (bytes.len() - start) % 8, 0);
        }
        if self.is_sparse {
            bytes.extend([SPARSE, &[0; 4]].concat());
        }
        let checksum = match id_bytes {
            20 => sha1::Sha1::digest(&bytes).to_vec(),
            _ => sha2::Sha256::digest(&bytes).to_vec(),
        };
        [bytes, checksum].concat()
    }

    /// Tells git not to look for the other files. It would still look for one with a conflict, and
    /// find it deleted, so that is shown as it was before the merge.
    pub(crate) fn skip_all_but(&mut self, is_shown: impl Fn(&[u8]) -> bool) {
        for ((name, stage), mut entry) in std::mem::take(&mut self.entries) {
            if is_shown(&name) {
                self.entries.insert((name, stage), entry);
            } else if stage == 0 || stage == OURS {
                entry.extended |= SKIP_WORKTREE;
                self.entries.insert((name, 0), entry);
            }
        }
    }
}

fn number(rest: &mut &[u8], bytes: usize) -> Option<usize> {
    Some(rest.split_off(..bytes)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
}

/// The encoding of a pack's offsets.
fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = number(rest, 1)?;
        value = value.checked_mul(128)? | byte & 127;
        if byte < 128 {
            return Some(value);
        }
        value = value.checked_add(1)?;
    }
}
