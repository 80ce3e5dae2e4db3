//! How the targets turn a fuzzer's bytes into streams.
#![forbid(unsafe_code)]

/// Cuts `bytes` into pieces, as reads would. Some are empty. `seed` decides their lengths.
pub fn pieces(mut bytes: &[u8], seed: u8) -> impl Iterator<Item = &[u8]> {
    let longest = (usize::from(seed % 16) + 1).max(bytes.len() / 64);
    let mut state = u32::from(seed);
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let length = (state >> 16) as usize % (longest + 1);
        bytes.split_off(..length.min(bytes.len()))
    })
}

/// Replaces the first `0xff N` with `N * unit` letters, so that short inputs reach long limits.
pub fn stretched(bytes: &[u8], unit: usize) -> Vec<u8> {
    match bytes.windows(2).position(|pair| pair[0] == 0xff) {
        Some(at) => {
            let letters = vec![b'a'; usize::from(bytes[at + 1]) * unit];
            [&bytes[..at], &letters, &bytes[at + 2..]].concat()
        }
        None => bytes.to_vec(),
    }
}
