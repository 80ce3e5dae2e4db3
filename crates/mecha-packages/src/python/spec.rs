//! Parses a Python requirement, such as `NAME[EXTRA]==1`, `NAME@1` or `git+URL@REV`.

/// Files that are installed from a path.
const LOCAL_ENDINGS: [&str; 5] = [".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip"];
const SCHEMES: [&str; 4] = ["https", "http", "git+https", "git+http"];

/// One package to install. Its URL may hold a password, so it has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Spec {
    /// As it was written. A bare URL has none.
    pub(super) name: Option<String>,
    /// With its brackets, or empty.
    extras: String,
    source: Source,
}

#[derive(Clone, PartialEq, Eq)]
enum Source {
    /// The versions and markers that follow the name.
    Index(String),
    Url(String),
}

/// Why a text is not a valid [`Spec`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SpecError {
    Local,
    Scheme,
    Malformed,
}

impl Spec {
    pub(super) fn parse(text: &str) -> Result<Self, SpecError> {
        let text = text.trim();
        if text.contains(char::is_control) {
            return Err(SpecError::Malformed);
        }
        if scheme(text).is_some() {
            let extras = text.rfind('[').filter(|at| is_extras(&text[*at..]));
            let (url, extras) = text.split_at(extras.unwrap_or(text.len()));
            return Ok(Self { name: None, extras: extras.into(), source: Source::url(url)? });
        }
        let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
        let rest = rest.trim_start();
        let end = rest.find(']').filter(|_| rest.starts_with('[')).map_or(0, |at| at + 1);
        let (extras, rest) = (&rest[..end], rest[end..].trim_start());
        let source = match rest.strip_prefix('@').map(str::trim_start) {
            Some(url) if scheme(url).is_some() => Source::url(url)?,
            _ if text.starts_with(['.', '~']) || text.contains('/') => {
                return Err(SpecError::Local);
            }
            _ if LOCAL_ENDINGS.iter().any(|end| name.ends_with(end)) => {
                return Err(SpecError::Local);
            }
            Some("latest") => Source::Index(String::new()),
            Some(version) if is_version(version) => Source::Index(format!("=={version}")),
            None if is_versions(rest) => Source::Index(rest.into()),
            _ => return Err(SpecError::Malformed),
        };
        if !is_name(name) || !(extras.is_empty() || is_extras(extras)) {
            return Err(SpecError::Malformed);
        }
        Ok(Self { name: Some(name.into()), extras: extras.into(), source })
    }

    pub(super) fn url(&self) -> Option<&str> {
        match &self.source {
            Source::Url(url) => Some(url),
            Source::Index(_) => None,
        }
    }

    /// The one version that it allows.
    pub(super) fn exact_version(&self) -> Option<&str> {
        let Source::Index(versions) = &self.source else { return None };
        versions.strip_prefix("==").filter(|version| is_version(version))
    }

    /// The branch, tag or commit of a git source.
    pub(super) fn revision(&self) -> Option<&str> {
        Url::split(self.url()?).revision
    }

    pub(super) fn is_git(&self) -> bool {
        self.url().is_some_and(|url| url.starts_with("git+"))
    }

    /// Moves a git source to another revision.
    pub(super) fn set_revision(&mut self, revision: &str) {
        if let Source::Url(url) = &mut self.source {
            let Url { scheme, user, location, query, fragment, .. } = Url::split(url);
            *url = format!("{scheme}://{user}{location}@{revision}{query}{fragment}");
        }
    }

    /// The name or URL without version and credentials, which is safe to print.
    pub(super) fn identity(&self) -> String {
        let Some(url) = self.url() else { return normalise(self.name.as_deref().unwrap_or("")) };
        let Url { scheme, location, fragment, .. } = Url::split(url);
        match fragment.split(['#', '&']).find(|part| part.starts_with("subdirectory=")) {
            Some(subdirectory) => format!("{scheme}://{location}#{subdirectory}"),
            None => format!("{scheme}://{location}"),
        }
    }

    /// As a line of a requirements file.
    pub(super) fn requirement(&self) -> String {
        match (&self.name, &self.source) {
            (Some(name), Source::Url(url)) => format!("{name}{} @ {url}", self.extras),
            (Some(name), Source::Index(versions)) => format!("{name}{}{versions}", self.extras),
            (None, Source::Url(text) | Source::Index(text)) => text.clone(),
        }
    }
}

impl Source {
    fn url(url: &str) -> Result<Self, SpecError> {
        match scheme(url) {
            Some("file" | "git+file") => Err(SpecError::Local),
            Some(scheme) if !SCHEMES.contains(&scheme) => Err(SpecError::Scheme),
            // In a requirements file, a backslash joins the next line.
            _ if url.contains(|c: char| c.is_whitespace() || c == '\\') => {
                Err(SpecError::Malformed)
            }
            // Without a path, `@REVISION` would turn the host into a user, and name another host.
            _ if url.starts_with("git+") && !Url::split(url).location.contains('/') => {
                Err(SpecError::Malformed)
            }
            _ => Ok(Self::Url(url.into())),
        }
    }
}

/// A URL's parts. `user`, `query` and `fragment` keep their delimiters.
struct Url<'a> {
    scheme: &'a str,
    user: &'a str,
    location: &'a str,
    revision: Option<&'a str>,
    query: &'a str,
    fragment: &'a str,
}

impl<'a> Url<'a> {
    fn split(url: &'a str) -> Self {
        let before = |text: &'a str, mark| text.split_at(text.find(mark).unwrap_or(text.len()));
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        let (rest, fragment) = before(rest, '#');
        let (rest, query) = before(rest, '?');
        let (user, rest) = rest.split_at(before(rest, '/').0.rfind('@').map_or(0, |at| at + 1));
        let (location, revision) = match rest.rsplit_once('@') {
            Some((location, revision)) if scheme.starts_with("git+") => (location, Some(revision)),
            _ => (rest, None),
        };
        Self { scheme, user, location, revision, query, fragment }
    }
}

/// What in a URL may be a credential: its password or lone user name, and its query.
pub(super) fn secrets(url: &str) -> Vec<String> {
    let Url { user, query, .. } = Url::split(url);
    let user = user.strip_suffix('@').unwrap_or(user);
    let (name, password) = user.split_once(':').unwrap_or((user, ""));
    let parts = [if password.is_empty() { name } else { password }, query];
    parts.into_iter().filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

pub(super) fn scheme(text: &str) -> Option<&str> {
    let (scheme, _) = text.split_once("://")?;
    scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+').then_some(scheme)
}

/// A name as indexes compare it (PEP 503).
pub(super) fn normalise(name: &str) -> String {
    let words: Vec<&str> = name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    words.join("-").to_ascii_lowercase()
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_in_name)
}

pub(super) fn is_version(text: &str) -> bool {
    text.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| is_in_name(c) || "+!".contains(c))
}

fn is_extras(text: &str) -> bool {
    let names = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
    names.is_some_and(|names| names.chars().all(|c| is_in_name(c) || ", ".contains(c)))
}

/// Nothing in it can be an option, a URL or a variable to a reader of requirements files.
fn is_versions(text: &str) -> bool {
    (text.is_empty() || text.starts_with(['<', '>', '=', '!', '~', '(', ';']))
        && text.chars().all(|c| is_in_name(c) || " <>=!~*+,();'\"".contains(c))
        && !text.contains(" -")
}
