//! The branch that is checked out.

use std::path::Path;

use mecha_state::untrusted;

use crate::config::as_path;

/// Git merges tables as it goes, so a real stack has a few dozen at most.
const MAX_TABLES: usize = 256;

/// The branch that `HEAD` names in the git directory `dir`.
pub(crate) fn branch(dir: &Path) -> Option<Vec<u8>> {
    let head = dir.join("HEAD");
    let target = match head.read_link() {
        Ok(target) => target.into_os_string().into_encoded_bytes(),
        Err(_) => untrusted::bytes(&head)?.strip_prefix(b"ref:")?.trim_ascii().to_vec(),
    };
    // With reftable, the file is there only for older versions of git to find.
    let target = if target == b"refs/heads/.invalid" { in_stack(dir)? } else { target };
    target.strip_prefix(b"refs/heads/").map(Vec::from)
}

/// The newest table that has `HEAD` decides.
fn in_stack(dir: &Path) -> Option<Vec<u8>> {
    let dir = dir.join("reftable");
    let list = untrusted::bytes(&dir.join("tables.list"))?;
    let names = list.rsplit(|c| *c == b'\n').filter(|name| !name.contains(&b'/'));
    names.take(MAX_TABLES).find_map(|name| in_table(&untrusted::bytes(&dir.join(as_path(name)))?))
}

/// What `HEAD` names in one table, which is empty if it is detached. It sorts before `refs/`, so it
/// is in the first block. The layout is in git's `Documentation/technical/reftable.adoc`.
fn in_table(table: &[u8]) -> Option<Vec<u8>> {
    let (header, id_length) = match (table.get(..5)?, table.get(24..28)?) {
        (b"REFT\x01", _) => (24, 20),
        (b"REFT\x02", b"s256") => (28, 32),
        (b"REFT\x02", _) => (28, 20),
        _ => return None,
    };
    let &[b'r', high, middle, low] = table.get(header..header + 4)? else { return None };
    let block = table.get(..u32::from_be_bytes([0, high, middle, low]) as usize)?;
    let (block, restarts) = block.split_last_chunk()?;
    let end = block.len().checked_sub(3 * usize::from(u16::from_be_bytes(*restarts)))?;
    let (mut records, mut name) = (block.get(header + 4..end)?, Vec::<u8>::new());
    loop {
        name.truncate(varint(&mut records)?);
        let length_and_kind = varint(&mut records)?;
        name.extend(records.split_off(..length_and_kind >> 3)?);
        let _update_index = varint(&mut records)?;
        let (is_symbolic, length) = match length_and_kind & 7 {
            3 => (true, varint(&mut records)?),
            ids => (false, ids * id_length),
        };
        let value = records.split_off(..length)?;
        if name == b"HEAD" {
            return Some(if is_symbolic { value.to_vec() } else { Vec::new() });
        }
    }
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut high = 0_usize;
    loop {
        let byte = *rest.split_off_first()?;
        let value = high | usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        high = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
