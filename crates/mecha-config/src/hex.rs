//! The form of every digest that is stored or names a file.

/// `bytes` in lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

#[cfg(test)]
#[test]
fn each_byte_takes_two_digits() {
    assert_eq!(hex(&[0, 0x0A, 0xF1]), "000af1");
}
