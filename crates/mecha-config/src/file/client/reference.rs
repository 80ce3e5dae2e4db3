//! The references that each client finds in a string, such as `${VAR}`. Nothing is looked up here.

use super::Dialect;
use super::plugin::Plugin;

/// The kinds of reference that a file's strings may use.
#[derive(Clone, Copy, Default)]
pub(super) struct Syntax {
    /// `${env:VAR}`.
    prefixed: bool,
    /// `${VAR}` and `${VAR:-default}`.
    braced: bool,
    /// `$VAR`.
    bare: bool,
    /// `${workspaceFolder}` and the editors' other variables.
    editor: bool,
    /// `{env:VAR}` and `{file:PATH}`.
    opencode: bool,
    /// A default stands in only for a variable that is unset, and not for an empty one.
    pub(super) keeps_empty: bool,
    /// What a plugin's strings may hold in `${...}` besides.
    plugin: &'static [(&'static str, Token<'static>)],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Text(&'a str),
    /// Text that another client would take for a reference.
    Foreign(&'a str),
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
    /// The content of the file at this path.
    File(&'a str),
    Workspace,
    WorkspaceName,
    Home,
    PluginRoot,
    PluginData,
    /// What the editor asks its user, by id.
    Input(&'a str),
    /// What only a running editor knows, by the fixed part of its name.
    EditorOnly(&'static str),
    Nested,
}

const EDITOR_PREFIXES: &[&str] = &["config:", "command:", "file:", "workspaceFolder:"];
const EDITOR_NAMES: &[&str] = &[
    "cwd",
    "execPath",
    "file",
    "fileBasename",
    "fileBasenameNoExtension",
    "fileDirname",
    "fileExtname",
    "fileWorkspaceFolder",
    "lineNumber",
    "relativeFile",
    "relativeFileDirname",
    "selectedText",
];

impl Syntax {
    /// An `mcpServers` file whose client was only guessed keeps the whole syntax of a plain one.
    pub(super) fn of(dialect: Dialect, guessed: bool) -> Self {
        let prefixed = Self { prefixed: true, ..Self::default() };
        let braced = Self { braced: true, ..Self::default() };
        let plain = Self { braced: true, editor: true, ..prefixed };
        match dialect {
            Dialect::Plain => plain,
            Dialect::Cline if guessed => plain,
            Dialect::Gemini if guessed => Self { bare: true, ..plain },
            Dialect::Gemini => Self { bare: true, ..braced },
            Dialect::ClaudeCode => Self { keeps_empty: true, ..braced },
            Dialect::Copilot => Self { keeps_empty: true, bare: true, ..braced },
            Dialect::Cursor | Dialect::VsCode => Self { editor: true, ..prefixed },
            Dialect::Windsurf | Dialect::Cline => prefixed,
            Dialect::Opencode => Self { opencode: true, ..Self::default() },
            Dialect::Mecha | Dialect::ClaudeDesktop | Dialect::Codex | Dialect::Zed => {
                Self::default()
            }
        }
    }

    /// With what the client adds in the file of a plugin.
    pub(super) fn in_plugin(self, plugin: Option<&Plugin>) -> Self {
        let plugin: &[_] = match plugin.map(|plugin| plugin.dialect) {
            Some(Dialect::ClaudeCode) => &[
                ("CLAUDE_PLUGIN_ROOT", Token::PluginRoot),
                ("CLAUDE_PLUGIN_DATA", Token::PluginData),
                ("CLAUDE_PROJECT_DIR", Token::Workspace),
            ],
            Some(Dialect::Copilot) => &[
                ("CLAUDE_PLUGIN_ROOT", Token::PluginRoot),
                ("COPILOT_PLUGIN_ROOT", Token::PluginRoot),
                ("PLUGIN_ROOT", Token::PluginRoot),
            ],
            Some(Dialect::Gemini) => &[
                ("extensionPath", Token::PluginRoot),
                ("workspacePath", Token::Workspace),
                ("pathSeparator", Token::Text("/")),
                ("/", Token::Text("/")),
            ],
            _ => &[],
        };
        Self { plugin, ..self }
    }

    /// Splits `text`, in linear time.
    pub(super) fn tokens(self, mut text: &str) -> impl Iterator<Item = Token<'_>> {
        // Without this, each `${` of a string that never closes would search to its end.
        let unclosed = text.rfind('}').map_or(text.len(), |last| text.len() - last - 1);
        std::iter::from_fn(move || {
            let first = text.chars().next()?.len_utf8();
            let (token, rest) = self.reference(text, text.len() > unclosed).unwrap_or_else(|| {
                let length = text[first..].find(['$', '{']).map_or(text.len(), |at| first + at);
                (Token::Text(&text[..length]), &text[length..])
            });
            text = rest;
            Some(token)
        })
    }

    /// The reference that `text` starts with, and what follows it.
    fn reference(self, text: &str, closes: bool) -> Option<(Token<'_>, &str)> {
        let between = |open: &str| text.strip_prefix(open).filter(|_| closes)?.split_once('}');
        if self.opencode {
            let variable = |(name, rest)| (Token::Variable { name, default: None }, rest);
            let file = || between("{file:").map(|(path, rest)| (Token::File(path), rest));
            return between("{env:").map(variable).or_else(file);
        }
        if let Some((inside, rest)) = between("${") {
            return Some((self.inside_braces(inside, &text[..text.len() - rest.len()]), rest));
        }
        let after = text.strip_prefix('$').filter(|_| self.bare)?;
        let (name, rest) = after.split_at(after.find(|c| !is_word(c)).unwrap_or(after.len()));
        is_identifier(name).then_some((Token::Variable { name, default: None }, rest))
    }

    fn inside_braces<'a>(self, inside: &'a str, whole: &'a str) -> Token<'a> {
        let (name, default) = match inside.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (inside, None),
        };
        let prefixed = name.strip_prefix("env:").map(str::trim).filter(|name| !name.is_empty());
        if let Some((_, token)) = self.plugin.iter().find(|(known, _)| *known == name) {
            return *token;
        }
        if !self.prefixed && (prefixed.is_some() || !self.braced) {
            let foreign = prefixed.is_some() || is_identifier(name);
            return if foreign { Token::Foreign(whole) } else { Token::Text(whole) };
        }
        if let Some(id) = inside.strip_prefix("input:") {
            return Token::Input(id);
        }
        let prefix = EDITOR_PREFIXES.iter().find(|it| default.is_none() && inside.starts_with(*it));
        let editor_name =
            || EDITOR_NAMES.iter().find(|it| self.editor && !self.braced && **it == inside);
        if let Some(name) = prefix.or_else(editor_name) {
            return Token::EditorOnly(name);
        }
        match (inside, prefixed) {
            _ if inside.contains("${") => Token::Nested,
            ("workspaceFolder" | "workspaceRoot", _) if self.editor => Token::Workspace,
            ("workspaceFolderBasename", _) if self.editor => Token::WorkspaceName,
            ("userHome", _) if self.editor => Token::Home,
            ("pathSeparator" | "/", _) if self.editor => Token::Text("/"),
            (_, Some(name)) => Token::Variable { name, default },
            _ if !is_identifier(name) => Token::Text(whole),
            _ if self.braced => Token::Variable { name, default },
            _ => Token::Foreign(whole),
        }
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// A shell script's `${1}` is not one.
fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_word)
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest::proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(8), ..Config::default() })]

        #[test]
        fn a_string_without_references_is_kept_whole(text in r"([${}é1A:-]|env:|file:){0,12}") {
            for dialect in Dialect::ALL {
                let kept = Syntax::of(*dialect, false).tokens(&text).map(|token| match token {
                    Token::Text(text) | Token::Foreign(text) => Some(text),
                    _ => None,
                });
                match kept.collect::<Option<String>>() {
                    Some(kept) => proptest::prop_assert_eq!(&kept, &text),
                    None => proptest::prop_assert!(!dialect.is_toml()),
                }
            }
        }
    }
}
