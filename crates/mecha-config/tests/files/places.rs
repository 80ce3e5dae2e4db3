//! Servers outside a client's usual table: in its plugins, and where nothing reads them.

use mecha_config::{ClientFile, Loader, Outline};

use crate::{Folder, assert_blames, definition, loader};

#[test]
fn each_plugins_file_is_found_and_has_its_own_variables() {
    let home = Folder::new();
    let at = home.path.to_str().unwrap();
    let own = Loader::new([("HOME", at), ("CLAUDE_PLUGIN_ROOT", "/other")]).working_directory("/w");
    let bare = |word: &str| format!(r#"{{"a": {{"command": "a", "args": ["{word}"]}}}}"#);
    let table = |word: &str| format!(r#"{{"mcpServers": {}}}"#, bare(word));
    let (root, cache) = ("${CLAUDE_PLUGIN_ROOT}", ".claude/plugins/cache/m");
    home.write(
        ".claude/plugins/installed_plugins.json",
        r#"{"plugins": {"p@m": [{"entryDeclarations": {"relativeSource": "./p"}}]}}"#,
    );
    home.write(
        ".claude/plugins/known_marketplaces.json",
        format!(r#"{{"m": {{"source": {{"source": "directory"}}, "installLocation": "{at}/m"}}}}"#),
    );
    home.write(
        &format!("{cache}/q/1/.claude-plugin/plugin.json"),
        r#"{"mcpServers": ["./s.json", "../../../../../../x.json"]}"#,
    );
    home.write("x.json", table(""));
    home.write(&format!("{cache}/q/0/.mcp.json"), bare(root));
    home.write(&format!("{cache}/q/0/.orphaned_at"), "");
    home.write(
        ".gemini/extensions/l/.gemini-extension-install.json",
        format!(r#"{{"type": "link", "source": "{at}/l"}}"#),
    );
    let files = [
        ("m/p/.mcp.json", bare("${CLAUDE_PLUGIN_DATA}"), "~/.claude/plugins/data/p-m"),
        (".claude/plugins/cache/m/q/1/s.json", table(root), "~/.claude/plugins/cache/m/q/1"),
        (".codex/plugins/cache/m/p/1/.mcp.json", table(root), root),
        (
            ".copilot/installed-plugins/m/p/.mcp.json",
            bare(root),
            "~/.copilot/installed-plugins/m/p",
        ),
        ("l/gemini-extension.json", table("${extensionPath}${/}${workspacePath}"), "~/l//w"),
    ];
    let mut paths = Vec::new();
    for (name, text, argument) in files {
        paths.push(home.write(name, text));
        let server = definition(&own.load(home.path.join(name)).unwrap(), "a").unwrap().server;
        assert_eq!(server.args, [argument.replace('~', at)], "{name}");
        assert!(server.env_expanded.is_empty());
    }
    let found = ClientFile::find(&own, &home.path).into_iter().map(|file| file.path);
    assert_eq!(Vec::from_iter(found), paths);
}

#[test]
fn servers_where_nothing_reads_them_are_told_from_other_settings() {
    let misplaced = |name: &str, text: &str| {
        let folder = Folder::new();
        let text = text.replace("ONE", r#"{"a": {"command": "hunter2"}}"#);
        Outline::of(&loader(), &loader().read(folder.write(name, text)).unwrap()).unwrap().misplaced
    };
    for (name, text, place) in [
        (".mcp.json", "ONE", "at the top level"),
        (".mcp.json", r#"{"command": "hunter2"}"#, "at the top level"),
        (".mcp.json", r#"{"mcpservers": ONE}"#, "under `mcpservers`"),
        (".mcp.json", r#"{"mcpServers": {}, "servers": ONE}"#, "under `servers`"),
        (".mcp.json", r#"{"mcp": {"servers": ONE}}"#, "under `servers`"),
        (".vscode/mcp.json", r#"{"mcpServers": ONE}"#, "under `mcpServers`"),
        ("a.json", r#"{"plugins": [{"mcpServers": [ONE]}]}"#, "under `mcpServers`"),
        (".codex/config.toml", "profiles.p.mcp_servers.a.command = 'a'", "under `mcp_servers`"),
    ] {
        let [error] = &misplaced(name, text)[..] else { panic!("{text}") };
        assert_blames(error, 1, place);
    }
    for (name, text) in [
        (".mcp.json", "{}"),
        (".claude.json", r#"{"mcpServers": ONE, "projects": {"/p": {"mcpServers": ONE}}}"#),
        (".zed/settings.json", r#"{"agent_servers": ONE, "lsp": ONE}"#),
        ("opencode.json", r#"{"command": ONE, "formatter": ONE}"#),
        ("Code/User/settings.json", r#"{"sql": {"servers": ONE}, "mcp": {"servers": ONE}}"#),
    ] {
        assert_eq!(misplaced(name, text), [], "{text}");
    }
}
