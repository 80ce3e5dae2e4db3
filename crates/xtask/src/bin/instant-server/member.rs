//! Finding one member of a JSON object without parsing the rest.

/// The text of the member `name` of `object`, which is trusted to be JSON.
pub(crate) fn member<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (mut depth, mut in_string, mut escaped) = (0, false, false);
    let (mut start, mut is_wanted) = (0, false);
    for (at, &byte) in object.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' if depth == 0 => (depth, start) = (1, at + 1),
            b':' if depth == 1 => {
                let key = object[start..at].trim_ascii();
                is_wanted = key.get(1..key.len().saturating_sub(1)) == Some(name.as_bytes());
                start = at + 1;
            }
            b',' | b'}' if depth == 1 && is_wanted => return Some(object[start..at].trim_ascii()),
            b',' if depth == 1 => start = at + 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::member;

    #[test]
    fn only_a_member_at_the_top_is_found() {
        let object = br#"{"params": {"id": [1, 2], "x": "\"id\":}"}, "id" : "a,b" }"#;
        assert_eq!(member(object, "id"), Some(&br#""a,b""#[..]));
        assert_eq!(member(member(object, "params").unwrap(), "id"), Some(&b"[1, 2]"[..]));
        assert_eq!(member(object, "x"), None);
    }
}
