//! Which client a file is taken for, and which files are found.

use mecha_config::{ClientFile, Dialect, Loader, Outline};

use crate::{Folder, assert_blames, definition, loader};

fn told(loader: &Loader, folder: &Folder, name: &str, text: &str) -> Dialect {
    Outline::of(loader, &loader.read(folder.write(name, text)).unwrap()).unwrap().dialect
}

const PATHS: &[(&str, Dialect)] = &[
    (".config/Claude/claude_desktop_config.json", Dialect::ClaudeDesktop),
    ("Library/Application Support/Claude/claude_desktop_config.json", Dialect::ClaudeDesktop),
    (".claude.json", Dialect::ClaudeCode),
    (".cursor/mcp.json", Dialect::Cursor),
    (".config/Code/User/mcp.json", Dialect::VsCode),
    (".config/Code/User/profiles/-5f3a/mcp.json", Dialect::VsCode),
    (".codex/config.toml", Dialect::Codex),
    (".codex/work.config.toml", Dialect::Codex),
    (".gemini/settings.json", Dialect::Gemini),
    (".codeium/windsurf/mcp_config.json", Dialect::Windsurf),
    (".config/zed/settings.json", Dialect::Zed),
    (".cline/data/settings/cline_mcp_settings.json", Dialect::Cline),
    (".config/opencode/opencode.json", Dialect::Opencode),
    (".config/opencode/config.json", Dialect::Opencode),
    (".copilot/mcp-config.json", Dialect::Copilot),
    ("p/.mcp.json", Dialect::ClaudeCode),
    ("p/.cursor/mcp.json", Dialect::Cursor),
    ("p/.vscode/mcp.json", Dialect::VsCode),
    ("p/.codex/config.toml", Dialect::Codex),
    ("p/.gemini/settings.json", Dialect::Gemini),
    ("p/.zed/settings.json", Dialect::Zed),
    ("p/opencode.jsonc", Dialect::Opencode),
    ("p/.github/mcp.json", Dialect::Copilot),
];

#[test]
fn a_well_known_path_tells_the_client_and_is_found() {
    let home = Folder::new();
    let own = Loader::new([("HOME", home.path.to_str().unwrap())]);
    for (path, dialect) in PATHS {
        assert_eq!(told(&own, &home, path, ""), *dialect, "{path}");
        assert_eq!(told(&loader(), &home, path, ""), *dialect, "{path}, in another home");
    }
    let found = |here: &str| -> Vec<_> {
        let files = ClientFile::find(&own, &home.path.join(here)).into_iter();
        files.map(|file| (file.path, file.dialect, file.is_project)).collect()
    };
    let all = PATHS.iter().map(|(path, it)| (home.path.join(path), *it, path.starts_with("p/")));
    let all: Vec<_> = all.collect();
    assert_eq!(found("p"), all);
    assert_eq!(found(""), all[..15], "the home is no project");
    let above = [all[15].clone(), all[21].clone()];
    assert_eq!(found("p/src"), [&all[..15], &above].concat(), "two clients look in every parent");
    home.write("p/.git", "");
    assert_eq!(found("p/src"), all);
}

#[test]
fn a_clients_directory_may_be_a_link_or_be_moved_by_its_variable() {
    let home = Folder::new();
    home.write("dotfiles/settings.json", "{}");
    std::os::unix::fs::symlink("dotfiles", home.path.join(".gemini")).unwrap();
    let path = home.path.to_str().unwrap();
    let own = Loader::new([("HOME", path), ("CODEX_HOME", &format!("{path}/c"))]);
    assert_eq!(told(&own, &home, "dotfiles/settings.json", "{}"), Dialect::Gemini);
    assert_eq!(told(&loader(), &home, ".gemini/settings.json", "{}"), Dialect::Gemini);
    assert_eq!(told(&own, &home, "c/config.toml", ""), Dialect::Codex);
}

#[test]
fn elsewhere_the_content_tells() {
    for (text, dialect) in [
        (r#"{"mcpServers": {"a": {"serverUrl": ""}}}"#, Dialect::Plain),
        (r#"{"mcpServers": {"a": {"httpUrl": ""}}}"#, Dialect::Gemini),
        (r#"{"mcpServers": {"a": {"type": "streamableHttp"}}}"#, Dialect::Cline),
        (r#"{"mcpServers": {"a": {"httpUrl": ""}, "b": {"autoApprove": []}}}"#, Dialect::Plain),
        (r#"{"projects": {"/p": {"mcpServers": {}}}}"#, Dialect::ClaudeCode),
        (r#"{"servers": {}}"#, Dialect::VsCode),
        (r#"{"mcp": {"servers": {"a": {"command": "a"}}}}"#, Dialect::VsCode),
        (r#"{"mcp": {"servers": {"command": ["a"]}}}"#, Dialect::Opencode),
        (r#"{"mcp": {"servers": {"a": {"command": ["a"]}}}}"#, Dialect::Opencode),
        (r#"{"mcpServers": {"a": {"transport": {"type": "stdio"}}}}"#, Dialect::Cline),
        (r#"{"context_servers": {}}"#, Dialect::Zed),
        ("[mcp_servers.a]", Dialect::Codex),
        ("[servers.a]", Dialect::Mecha),
    ] {
        assert_eq!(told(&loader(), &Folder::new(), "config", text), dialect, "{text}");
    }
}

#[test]
fn a_named_dialect_wins_over_the_path_which_wins_over_the_content() {
    let folder = Folder::new();
    let text = r#"{"mcpServers": {"a": {"command": "a", "args": ["$HOME"], "includeTools": []}}}"#;
    let argument = |loader: Loader, name| {
        let file = loader.load(folder.write(name, text)).unwrap();
        definition(&file, "a").unwrap().server.args.remove(0)
    };
    assert_eq!(argument(loader(), "a.json"), "/home/u");
    assert_eq!(argument(loader(), ".mcp.json"), "$HOME");
    assert_eq!(argument(loader().dialect(Dialect::Gemini), ".mcp.json"), "/home/u");
    assert_blames(&folder.load(".vscode/mcp.json", text).unwrap_err(), 1, "`--dialect gemini`");
}

#[test]
fn every_dialect_is_read_from_its_id_and_its_name() {
    let refusal = "other".parse::<Dialect>().unwrap_err().to_string();
    for dialect in Dialect::ALL {
        assert_eq!([dialect.id().parse(), dialect.to_string().parse()], [Ok(*dialect); 2]);
        assert!(refusal.contains(dialect.id()));
    }
}
