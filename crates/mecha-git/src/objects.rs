//! Whether a repository has a blob. Only object ids are read, so nothing is decompressed.

use std::cmp::Ordering;
use std::os::unix::fs::FileExt;
use std::path::Path;

use mecha_state::untrusted;
use sha2::Digest;

use crate::{Layout, parse};

const MAX_PACK_FILES: usize = 4096;
const INDEX_V2: [u8; 8] = *b"\xfftOc\0\0\0\x02";
const FANOUT_BYTES: u64 = 256 * 4;

/// Whether the repository that holds `file` has a blob with exactly these bytes, so that they can
/// be read from it anyway.
///
/// Alternates do not count: they lie outside the repository, where a server may not see them.
pub fn is_committed(file: &Path, content: &[u8]) -> bool {
    let Some(Layout { common, .. }) = Layout::holding(file) else { return false };
    let config = parse(&untrusted::bytes(&common.join("config")).unwrap_or_default());
    let id = match config.iter().rfind(|setting| setting.is("extensions", "objectformat")) {
        Some(format) if format.bytes() == b"sha256" => blob_id::<sha2::Sha256>(content),
        _ => blob_id::<sha1::Sha1>(content),
    };
    let objects = common.join("objects");
    is_loose(&objects, &id) || is_packed(&objects, &id)
}

fn blob_id<Hash: Digest>(content: &[u8]) -> Vec<u8> {
    let header = format!("blob {}\0", content.len());
    Hash::new().chain_update(header).chain_update(content).finalize().to_vec()
}

fn is_loose(objects: &Path, id: &[u8]) -> bool {
    let hex = hex::encode(id);
    let (dir, name) = hex.split_at(2);
    objects.join(dir).join(name).is_file()
}

fn is_packed(objects: &Path, id: &[u8]) -> bool {
    let entries = objects.join("pack").read_dir().into_iter().flatten().take(MAX_PACK_FILES);
    let mut paths = entries.flatten().map(|entry| entry.path());
    paths.any(|path| {
        path.extension().is_some_and(|extension| extension == "idx") && find(&path, id).is_some()
    })
}

/// A binary search of a pack index, whose layout is in gitformat-pack(5).
fn find(index: &Path, id: &[u8]) -> Option<()> {
    let index = untrusted::open(index, untrusted::Follow::All).ok()?;
    let mut magic = [0; 8];
    index.read_exact_at(&mut magic, 0).ok()?;
    // Version 1 has no header, and puts a four-byte offset before each id.
    let (header, gap) = if magic == INDEX_V2 { (8, 0) } else { (0, 4) };
    let mut count = [0; 4];
    index.read_exact_at(&mut count, header + FANOUT_BYTES - 4).ok()?;
    let (mut low, mut high) = (0, u64::from(u32::from_be_bytes(count)));
    let mut entry = vec![0; id.len()];
    while low < high {
        let middle = low.midpoint(high);
        let offset = header + FANOUT_BYTES + middle * (gap + id.len() as u64) + gap;
        index.read_exact_at(&mut entry, offset).ok()?;
        match entry.as_slice().cmp(id) {
            Ordering::Less => low = middle + 1,
            Ordering::Greater => high = middle,
            Ordering::Equal => return Some(()),
        }
    }
    None
}
