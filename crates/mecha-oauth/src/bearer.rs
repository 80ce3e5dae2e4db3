//! The `Bearer` challenge in `WWW-Authenticate` (RFC 9110 section 11.6.1, RFC 6750), and scopes.

use std::collections::BTreeSet;

/// A server chooses the scopes, and they end up in a URL and in the store.
const MAX_SCOPES: usize = 256;
const MAX_SCOPE_BYTES: usize = 256;

pub(crate) type Scopes = BTreeSet<String>;

/// Those of `words` that are scopes by RFC 6749 section 3.3.
pub(crate) fn scopes<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> Scopes {
    let is_scope = |word: &String| {
        (1..=MAX_SCOPE_BYTES).contains(&word.len())
            && word.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte))
    };
    let words = words.into_iter().map(|word| word.as_ref().to_owned());
    words.filter(is_scope).take(MAX_SCOPES).collect()
}

/// The value of a `scope` parameter.
pub(crate) fn join_scopes(scopes: &Scopes) -> String {
    scopes.iter().map(String::as_str).collect::<Vec<_>>().join(" ")
}

/// What a server said about the token that it wants.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Bearer {
    pub(crate) resource_metadata: Option<String>,
    pub(crate) scopes: Scopes,
    pub(crate) lacks_scope: bool,
}

impl Bearer {
    /// The first `Bearer` challenge among these header values.
    pub(crate) fn find<S: AsRef<str>>(headers: impl IntoIterator<Item = S>) -> Self {
        let found = headers.into_iter().find_map(|header| parameters(header.as_ref()));
        let found = found.unwrap_or_default();
        let get = |wanted: &str| {
            let mut all = found.iter();
            all.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.as_str())
        };
        Self {
            resource_metadata: get("resource_metadata").map(str::to_owned),
            scopes: scopes(get("scope").unwrap_or_default().split(' ')),
            lacks_scope: get("error") == Some("insufficient_scope"),
        }
    }
}

/// Commas part both challenges and their parameters: a word with no `=` after it is a scheme.
fn parameters(mut rest: &str) -> Option<Vec<(String, String)>> {
    const BLANK: [char; 2] = [' ', '\t'];
    let mut found: Option<Vec<_>> = None;
    loop {
        rest = rest.trim_start_matches([' ', '\t', ',']);
        if rest.is_empty() {
            return found;
        }
        let (word, after) = rest.split_at(rest.find([' ', '\t', ',', '=']).unwrap_or(rest.len()));
        rest = after.trim_start_matches(BLANK);
        if let Some(after) = rest.strip_prefix('=') {
            let Some((value, after)) = value(after.trim_start_matches(BLANK)) else { return found };
            if let Some(found) = &mut found {
                found.push((word.to_owned(), value));
            }
            rest = after;
        } else if found.is_some() {
            return found;
        } else if word.eq_ignore_ascii_case("bearer") {
            found = Some(Vec::new());
        }
    }
}

/// The value that `text` starts with and what follows it, unless a quote is left open.
fn value(text: &str) -> Option<(String, &str)> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_at(text.find([' ', '\t', ',']).unwrap_or(text.len()));
        return Some((value.to_owned(), rest));
    };
    let (mut value, mut chars) = (String::new(), quoted.chars());
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next()?),
            c => value.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_bearer_challenges_own_parameters_count() {
        let found = Bearer::find([
            r#"Basic realm="Bearer scope=\"no\"", scope=no"#,
            r#"Negotiate YWJj==, DPoP scope="no", bEARER Scope = "b a",error=insufficient_scope, Other resource_metadata=no"#,
        ]);
        let scopes = scopes(["a", "b"]);
        assert_eq!(found, Bearer { resource_metadata: None, scopes, lacks_scope: true });
    }

    #[test]
    fn a_value_may_be_bare_but_not_cut_short() {
        let found = Bearer::find([r#"Bearer resource_metadata=https://a.test/m?x=1, scope="a b"#]);
        assert_eq!(found.resource_metadata.as_deref(), Some("https://a.test/m?x=1"));
        assert_eq!(found.scopes, Scopes::new());
    }

    #[test]
    fn scopes_are_printable_and_bounded() {
        let long = "x".repeat(MAX_SCOPE_BYTES + 1);
        assert_eq!(join_scopes(&scopes(["a:b", "", "\x1b[2J", "q\"", &long])), "a:b");
        assert_eq!(scopes((0..1000).map(|n| n.to_string())).len(), MAX_SCOPES);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_quoted_value_comes_back_whatever_surrounds_it(
            value in r#"[a-c ,="\\é]{0,20}"#,
            decoy in r#"(Bearer |resource_metadata=|[ ,"\\])*"#,
        ) {
            let quoted = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"");
            let (escaped, decoy) = (quoted(&value), quoted(&decoy));
            let header =
                format!(r#"Basic a="{decoy}", Bearer b="{decoy}", resource_metadata="{escaped}""#);
            prop_assert_eq!(Bearer::find([header]).resource_metadata, Some(value));
        }

        #[test]
        fn without_the_scheme_nothing_is_found(header in r#"(scope|error|é|[ \t,="\\])*"#) {
            prop_assert_eq!(Bearer::find([header]), Bearer::default());
        }
    }
}
