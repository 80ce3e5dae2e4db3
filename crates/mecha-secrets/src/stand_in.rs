//! A random value with a credential's length, prefix and alphabet.
//!
//! It shows the server the prefix, the punctuation, and which kinds of character lie between that.

/// Fewer letters and digits after the prefix would turn up in replies by chance.
const MIN_RANDOM: usize = 6;
const MAX_PREFIX: usize = 16;
/// Those that are not made of lowercase words, as `ghp_` and `sk-ant-api03-` are.
const PREFIXES: [&str; 10] =
    ["AIza", "ATATT", "ATBB", "BSA", "NRAK-", "PMAK-", "SG.", "dapi", "eyJ", "pat"];

/// How a JWT's header starts: `{"alg`, `{"typ` or `{"kid`.
const JWT_HEADERS: [&str; 3] = ["eyJhbGci", "eyJ0eXAi", "eyJraWQi"];

const DIGITS: &[u8] = b"0123456789";
const LOWER: &[u8] = b"abcdefghijklmnopqrstuvwxyz";
const UPPER: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// A credential and its stand-in. It has no `Debug`, so that it cannot be logged.
#[derive(Clone)]
pub(crate) struct Pair {
    pub(crate) real: String,
    pub(crate) stand_in: String,
    /// How many bytes at the start are the same in both, and no secret.
    pub(crate) prefix: usize,
}

pub(crate) fn is_possible(real: &str) -> bool {
    real[prefix(real)..].bytes().filter(u8::is_ascii_alphanumeric).count() >= MIN_RANDOM
}

impl Pair {
    /// For an ASCII value of which a stand-in [`is_possible`].
    pub(crate) fn new(real: &str) -> Result<Self, getrandom::Error> {
        let prefix = prefix(real);
        let mut stand_in = real[..prefix].to_owned();
        for part in real.as_bytes()[prefix..].split_inclusive(|byte| !byte.is_ascii_alphanumeric())
        {
            let alphabet = alphabet(part);
            for &byte in part {
                let drawn = match byte.is_ascii_alphanumeric() {
                    true => alphabet[getrandom::u32()? as usize % alphabet.len()],
                    false => byte,
                };
                stand_in.push(drawn.into());
            }
        }
        if stand_in == real {
            return Self::new(real);
        }
        Ok(Self { real: real.to_owned(), stand_in, prefix })
    }
}

/// The length of what says which kind of credential this is.
fn prefix(real: &str) -> usize {
    // Other JWTs have the same header, which must not be replaced in them as a part of this one.
    if JWT_HEADERS.iter().any(|it| real.starts_with(it))
        && let Some(dot) = real.find('.')
    {
        return dot + 1;
    }
    let is_word = |word: &str| {
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        // The first group of a UUID may have only letters.
        let is_hex = word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        !letters.is_empty()
            && letters.bytes().all(|byte| byte.is_ascii_lowercase())
            && word.len() - letters.len() <= 2
            && !is_hex
    };
    let limit = MAX_PREFIX.min(real.len() / 2);
    let mut end = 0;
    while let Some((word, rest)) = real[end..].split_once(['_', '-', '.'])
        && is_word(word)
        && end + word.len() < limit
        // Otherwise it may be a passphrase, whose words are the secret.
        && (rest.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
            || !rest.contains(['_', '-', '.']) && end == 0)
    {
        end += word.len() + 1;
    }
    let known = PREFIXES.iter().filter(|it| real.starts_with(**it) && it.len() <= limit);
    known.map(|it| it.len()).fold(end, usize::max)
}

/// The kinds of character in `part`. Its letters are only `a` to `f` if it is hexadecimal.
fn alphabet(part: &[u8]) -> Vec<u8> {
    let is_hex = part.iter().all(|byte| byte.is_ascii_hexdigit() || !byte.is_ascii_alphanumeric());
    let letters = if is_hex { 6 } else { 26 };
    let kinds = [DIGITS, &LOWER[..letters], &UPPER[..letters]].into_iter();
    kinds.filter(|kind| part.iter().any(|byte| kind.contains(byte))).flatten().copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_kept_and_no_more() {
        for marked in [
            "ghp_|16C7e42F292c6912E7710c838347Ae178B4a",
            "github_pat_|11ABCDEFG0abcdefghijkl_mnopqrstuvwxyz0123456789",
            "sk-ant-api03-|abc-DEF_0123456789abcdefghijkl",
            "xoxb-|1234567890-1234567890-AbCdEfGhIjKl",
            "ntn_|abcdefghijklmnop",
            "AIza|SyA0123456789abcdefghijklmnopqrstuv",
            "eyJhbGciOiJIUzI1NiJ9.|eyJzdWIiOiJtZSJ9.c2lnbmF0dXJl",
            "|abcdefab-1234-4abc-8def-0123456789ab",
            "|correct-horse-battery-staple",
            "|0123456789abcdef0123456789abcdef",
        ] {
            assert_eq!(Some(prefix(&marked.replace('|', ""))), marked.find('|'), "{marked}");
        }
    }

    #[test]
    fn a_stand_in_has_the_shape_and_is_new_each_time() {
        let real = "xoxb-1234567890-09af09af09af-AZazAZaz09+/=";
        let stand_ins = Vec::from_iter((0..64).map(|_| Pair::new(real).unwrap().stand_in));
        for (index, stand_in) in stand_ins.iter().enumerate() {
            let parts = Vec::from_iter(stand_in.split('-'));
            assert_eq!((stand_in.len(), parts[0]), (real.len(), "xoxb"));
            assert!(parts[1].bytes().all(|byte| byte.is_ascii_digit()));
            assert!(parts[2].bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f')));
            assert!(parts[3].ends_with("+/=") && !stand_ins[..index].contains(stand_in));
        }
        // It does not tell which kind of character each place has.
        let first_of_last = |stand_in: &String| stand_in.as_bytes()[29];
        assert!(!stand_ins.iter().map(first_of_last).all(|byte| byte.is_ascii_uppercase()));
    }
}
