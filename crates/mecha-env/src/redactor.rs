//! The secrets of one child, and the spellings in which each is looked for.

use std::collections::BTreeSet;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use crate::classify::{embedded, is_harmless, is_secret_flag, is_secret_name, is_secret_value};
use crate::inert::Filter;
use crate::scrubber::Words;
use crate::search::Needle;
use crate::{ChildEnv, Scrubber, inert_line};

/// A shorter secret would be given away by the ordinary words that its redaction breaks, so it is
/// redacted only where it is a whole word.
pub(crate) const MIN_SECRET_BYTES: usize = 4;

/// How much is looked for in base64 of a secret whose length a server chooses.
const MAX_ENCODED_BYTES: usize = 256;

/// The secrets to keep out of a child's output.
///
/// ```
/// let mut redactor = mecha_env::Redactor::default();
/// redactor.add("hunter2");
/// assert_eq!(redactor.quote("bad key hun\x1b[1mter2", 80), "bad key [REDACTED]");
/// ```
#[derive(Clone, Default)]
pub struct Redactor {
    /// Looked for in the bytes as they arrive.
    pub(crate) exact: Vec<Arc<Needle>>,
    /// Looked for in what is left once escapes and white space are gone.
    pub(crate) visible: Vec<Arc<Needle>>,
    /// The short secrets, looked for with the edges of words marked.
    pub(crate) words: Vec<Arc<Needle>>,
}

impl Redactor {
    /// A redactor for each value granted to a child that is a secret by its name, shape or length.
    pub fn new(env: &ChildEnv) -> Self {
        Self::of(env, is_secret_value)
    }

    /// The same without going by shape or length, which hosts and paths have too.
    pub fn by_name(env: &ChildEnv) -> Self {
        Self::of(env, |_| false)
    }

    fn of(env: &ChildEnv, looks_secret: fn(&[u8]) -> bool) -> Self {
        let mut redactor = Self::default();
        for (names, value) in env.granted_by_name() {
            let is_named = names.iter().flatten().any(|name| is_secret_name(name));
            if is_named || names == [None, None] || looks_secret(value.as_bytes()) {
                redactor.add(value.as_bytes());
            }
            embedded(&value.to_string_lossy()).iter().for_each(|secret| redactor.add(secret));
        }
        redactor
    }

    /// Adds a secret, unless it is empty, a boolean, a small number or a log level.
    pub fn add(&mut self, value: impl AsRef<[u8]>) {
        self.insert(value.as_ref(), usize::MAX);
    }

    /// A redactor for a token or cookie that a server has issued. It finds only the first 256 bytes
    /// in base64, which has 12 spellings.
    pub fn of_issued(value: &str) -> Self {
        let mut redactor = Self::default();
        redactor.insert(value.as_bytes(), MAX_ENCODED_BYTES);
        redactor
    }

    /// Adds the secrets of `other`, and shares its search tables.
    pub fn merge(&mut self, other: &Self) {
        self.exact.extend_from_slice(&other.exact);
        self.visible.extend_from_slice(&other.visible);
        self.words.extend_from_slice(&other.words);
    }

    fn insert(&mut self, value: &[u8], max_encoded: usize) {
        let value = value.trim_ascii();
        if is_harmless(value) || self.exact.iter().any(|known| known.is(value)) {
            return;
        }
        if value.len() < MIN_SECRET_BYTES {
            return self.words.extend(Needle::new(Words::whole(value)));
        }
        for spelling in spellings(value, max_encoded) {
            let (shown, exact) = (visible(&spelling), Needle::new(spelling));
            let same = exact.clone().filter(|exact| exact.is(&shown));
            self.visible.extend(same.or_else(|| Needle::new(shown)));
            self.exact.extend(exact);
        }
    }

    /// Adds the secrets among a child's arguments, which it may repeat in an error: the values of
    /// flags such as `--api-key VALUE` and `--token=VALUE`, and passwords in URLs and the like.
    pub fn add_arguments(&mut self, args: &[String]) {
        for (index, arg) in args.iter().enumerate() {
            let next = args.get(index + 1).filter(|next| !next.starts_with("--"));
            let joined = arg.split_once('=');
            let pair = joined.or(next.map(|next| (arg.as_str(), next.as_str())));
            if let Some((_, value)) = pair.filter(|(flag, _)| is_secret_flag(flag)) {
                self.add(value);
            }
            embedded(arg).iter().for_each(|secret| self.add(secret));
        }
    }

    /// The same without the secrets under 4 bytes, for text that must keep its ordinary words.
    #[must_use]
    pub fn without_short(self) -> Self {
        Self { words: Vec::new(), ..self }
    }

    /// The same with each secret in lower case too, as a host name has it.
    #[must_use]
    pub fn with_lowercase(mut self) -> Self {
        for needles in [&mut self.exact, &mut self.visible] {
            let lower = Vec::from_iter(needles.iter().filter_map(|needle| needle.lowercase()));
            needles.extend(lower);
        }
        self
    }

    /// A child's output for an error or a log: redacted, inert, on one line, and cut to `max_bytes`
    /// with `…` after a cut.
    pub fn quote(&self, output: impl AsRef<[u8]>, max_bytes: usize) -> String {
        let mut scrubber = Scrubber::new(self);
        let mut safe = String::new();
        let mut chunks = output.as_ref().chunks(256);
        while safe.len() <= max_bytes {
            let Some(chunk) = chunks.next() else {
                safe += &scrubber.finish();
                break;
            };
            safe += &scrubber.push(chunk);
        }
        let mark = if safe.len() > max_bytes { "…" } else { "" };
        inert_line(&safe[..safe.floor_char_boundary(max_bytes)]) + mark
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redactor").finish_non_exhaustive()
    }
}

/// The value, each of its lines (a logger prefixes them), the token of a header such as
/// `Bearer TOKEN`, the value as JSON quotes it, and as a form or base64 has it. The scrubber undoes
/// percent-encoding and JSON escapes, since encoders differ in what they escape.
fn spellings(value: &[u8], max_encoded: usize) -> BTreeSet<Vec<u8>> {
    let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let token = ["bearer ", "basic ", "token "].iter().filter_map(|scheme| {
        let (start, rest) = value.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme.as_bytes()).then_some(rest.trim_ascii())
    });
    let quoted = value.iter().flat_map(|&byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => byte.escape_ascii().collect(),
        _ => vec![byte],
    });
    let in_form = value.iter().map(|&byte| if byte == b' ' { b'+' } else { byte });
    let encoded =
        token.clone().chain([value]).flat_map(|it| in_base64(&it[..it.len().min(max_encoded)]));
    let parts = lines.chain(token).map(<[u8]>::to_vec).chain(encoded);
    let whole = [value.to_vec(), quoted.collect(), in_form.collect()];
    parts.filter(|part| part.len() >= MIN_SECRET_BYTES).chain(whole).collect()
}

/// The characters that depend on `value` alone, in a base64 text that has it at any offset, in
/// either alphabet. Where it is the end of that text, its last character counts too.
fn in_base64(value: &[u8]) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], value].concat();
        let (start, end) = ((offset * 8).div_ceil(6), shifted.len() * 8 / 6);
        for text in [STANDARD_NO_PAD.encode(&shifted), URL_SAFE_NO_PAD.encode(&shifted)] {
            found.extend([&text[start..end], &text[start..]].map(|part| part.as_bytes().to_vec()));
        }
    }
    found
}

fn visible(value: &[u8]) -> Vec<u8> {
    let mut filter = Filter::default();
    let shown = value.iter().filter_map(|&byte| filter.byte(byte));
    shown.filter(|c| !c.is_whitespace()).collect::<String>().into_bytes()
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::{STANDARD, URL_SAFE};
    use mecha_config::{HostFile, McpServerConfig};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Allowlist;

    fn quote(secrets: &[&str], words: &str) -> String {
        let mut redactor = Redactor::default();
        secrets.iter().for_each(|secret| redactor.add(secret));
        redactor.quote(words, 200)
    }

    #[test]
    fn booleans_small_numbers_log_levels_and_nothing_are_no_secrets() {
        let words = "true 1 250 0.5 WARN off";
        assert_eq!(quote(&["true", "1", "250", "0.5", "WARN", "off", ""], words), words);
        assert_eq!(quote(&["4821"], "pin 4821"), "pin [REDACTED]");
    }

    #[test]
    fn a_secret_under_four_bytes_is_redacted_where_it_is_a_word() {
        let shown = "[REDACTED] scabcd abcd a bc =[REDACTED], [REDACTED]";
        assert_eq!(quote(&["abc"], "abc scabcd abcd a bc =a\x1b[1mbc, abc"), shown);
        assert_eq!(quote(&["a!"], "<a!> ba!"), "<[REDACTED]> ba!");
        assert_eq!(quote(&["abcd"], "unrelated xabcdx"), "unrelated x[REDACTED]x");
    }

    #[test]
    fn a_granted_value_is_a_secret_by_any_of_its_names_or_by_itself() {
        let env = [("MODE", "ci"), ("STAGE", "production"), ("API_KEY", "one"), ("X", "hunter2")];
        let mut file = HostFile::default();
        file.values.push("three".into());
        let server = McpServerConfig {
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
            env_from: [("Y".into(), "MY_TOKEN".into())].into(),
            env_expanded: vec!["DB".into(), "USER".into()],
            host_files: vec![file],
            ..Default::default()
        };
        let host = [("MY_TOKEN", "two"), ("DB", "pg://u:four@db"), ("USER", "alice")];
        let env = Allowlist::new(&server).resolve(&host.into_iter().collect()).unwrap();
        let shown =
            Redactor::new(&env).quote("ci production alice one two three four hunter2", 200);
        assert_eq!(shown, format!("ci production alice{}", " [REDACTED]".repeat(5)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn base64_hides_no_secret_at_any_offset(
            secret in "[!-~é][ -~é]{6,40}[!-~]",
            before in prop::collection::vec(any::<u8>(), 0..7),
            after in prop::collection::vec(any::<u8>(), 0..4),
            is_url_safe: bool,
            width in 8..80usize,
        ) {
            let whole = [&before, secret.as_bytes(), &after].concat();
            let text = if is_url_safe { URL_SAFE.encode(whole) } else { STANDARD.encode(whole) };
            let wrapped = text.as_bytes().chunks(width).collect::<Vec<_>>().join(&b'\n');
            let wrapped = String::from_utf8(wrapped).unwrap();
            let escaped = text.replace('+', "%2B").replace('/', "%2F");
            for text in [wrapped, escaped] {
                let shown = quote(&[&secret], &format!("<{text}>"));
                let shown = shown.replace(' ', "").replace("%2B", "+").replace("%2F", "/");
                let (head, tail) = shown.split_once("[REDACTED]").expect(&shown);
                // Only characters that hold a bit of what is around it are left.
                prop_assert!(head.len() - 1 <= (before.len() * 8).div_ceil(6), "{}", shown);
                let room = if after.is_empty() { 0 } else { (after.len() * 8).div_ceil(6) + 1 };
                prop_assert!(tail.trim_end_matches(['=', '>']).len() <= room, "{}", shown);
            }
        }

        #[test]
        fn percent_encoding_hides_no_secret_whatever_is_escaped(
            secret in "[!-~é][ -~é]{6,20}[!-~]",
            choices in prop::collection::vec(0..3u8, 44),
            plus_for_space: bool,
            chunk in 1..20usize,
        ) {
            let spell = |(byte, choice): (u8, u8)| match (byte, choice) {
                (b' ', _) if plus_for_space => "+".to_owned(),
                (b'!'..=b'~', 0) if byte != b'%' => char::from(byte).to_string(),
                (_, 1) => format!("%{byte:02x}"),
                _ => format!("%{byte:02X}"),
            };
            let encoded: String = secret.bytes().zip(choices).map(spell).collect();
            let mut redactor = Redactor::default();
            redactor.add(&secret);
            let (mut scrubber, text) = (Scrubber::new(&redactor), format!("100%\t{encoded}\t%4"));
            let shown: String = text.as_bytes().chunks(chunk).map(|it| scrubber.push(it)).collect();
            prop_assert_eq!(shown + &scrubber.finish(), "100%\t[REDACTED]\t%4");
        }
    }

    #[test]
    fn overlapping_secrets_leave_no_part() {
        assert_eq!(quote(&["abcdef", "defghi"], "<abcdefghi>"), "<[REDACTED]>");
        assert_eq!(quote(&["abcd", "xxabcdyy"], "<xxabcdyy>"), "<[REDACTED]>");
        assert_eq!(quote(&["abab"], "<ababab>"), "<[REDACTED]>");
        assert_eq!(quote(&["aabc"], "<aaabc>"), "<a[REDACTED]>");
    }

    #[test]
    fn escapes_neither_hide_a_secret_nor_eat_its_start() {
        assert_eq!(quote(&["hunter2"], "hun\x1b[0m\0t\u{200b}er2!"), "[REDACTED]!");
        assert_eq!(quote(&["hunter2"], "\x1b[hunter2!"), "[REDACTED]!");
        assert_eq!(quote(&["hunter2"], "hunt\r\n   er2!"), "[REDACTED]!");
    }

    #[test]
    fn other_spellings_of_a_secret_are_found() {
        let key = "first-line\nsecond\"line\nz";
        assert_eq!(quote(&[key], &format!("<{key}>")), "<[REDACTED]>");
        assert_eq!(quote(&[key], &format!("{key:?}")), "\"[REDACTED]\"");
        assert_eq!(quote(&[key], "E first-line\nE second\"line"), "E [REDACTED] E [REDACTED]");
        assert_eq!(quote(&["Bearer t0ken"], "bad t0ken"), "bad [REDACTED]");
    }

    #[test]
    fn a_quote_is_cut_after_it_is_redacted() {
        let words = format!("{}hunter2{}", "x".repeat(195), "y".repeat(9000));
        assert_eq!(quote(&["hunter2"], &words), format!("{}[REDA…", "x".repeat(195)));
    }

    #[test]
    fn the_values_of_credential_flags_are_secrets() {
        let mut redactor = Redactor::default();
        let args = ["--api-key", "first1", "--Token=second2", "--dir", "/srv"];
        redactor.add_arguments(&args.map(String::from));
        assert_eq!(redactor.quote("first1 second2 /srv", 80), "[REDACTED] [REDACTED] /srv");
    }

    #[test]
    fn secrets_are_found_in_headers_json_and_after_short_flags() {
        let args = r#"--header X-API-Key:abc123def --pat first --auth second --pwd third
            --config {"apiKey":"fourth"} --no-auth /srv --auth-type basic"#;
        let mut args: Vec<_> = args.split_whitespace().map(String::from).collect();
        args.push(r#"HEADERS={"Accept":"*/*","Authorization":"Bearer fifth"}"#.into());
        let mut redactor = Redactor::default();
        redactor.add_arguments(&args);
        let shown = redactor.quote("/srv basic abc123def first second third fourth fifth", 200);
        assert_eq!(shown, format!("/srv basic{}", " [REDACTED]".repeat(6)));
    }

    #[test]
    fn json_hides_no_secret_whatever_is_escaped() {
        let mut redactor = Redactor::default();
        redactor.add("é/a<b😀\"c");
        for text in [r#"\u00e9\/a<b\ud83d\ude00\"c"#, r"\u00E9/a\u003Cb😀\u0022c"] {
            let (mut scrubber, text) = (Scrubber::new(&redactor), format!(r"\u1 \n<{text}>\"));
            let shown: String = text.bytes().map(|byte| scrubber.push(&[byte])).collect();
            assert_eq!(shown + &scrubber.finish(), r"\u1 \n<[REDACTED]>\");
        }
    }

    #[test]
    fn only_an_issued_secret_is_cut_before_it_is_encoded() {
        let secret: String = (0..200).map(|it| format!("{it:03}")).collect();
        let (issued, encoded) = (Redactor::of_issued(&secret), STANDARD.encode(&secret));
        assert_eq!(issued.quote(&secret, 999), "[REDACTED]");
        let shown = issued.quote(&encoded, 999);
        assert!(shown.starts_with("[REDACTED]") && shown.ends_with(&encoded[344..]), "{shown}");
        assert_eq!(quote(&[&secret], &encoded), "[REDACTED]");
    }
}
