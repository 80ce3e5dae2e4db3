//! Version managers' shims.

use super::*;

pub(super) fn pyenv() -> Tree {
    let tree = Tree::new(&[".pyenv/shims", "other/bin"]);
    for version in ["3.9.1", "3.12.2", "3.12.10"] {
        tree.python(&format!(".pyenv/versions/{version}"));
    }
    for name in ["python", "python3", "serve"] {
        let shim = "#!/usr/bin/env bash\nexport PYENV_ROOT=\"~/.pyenv\"\nexec pyenv exec \"$@\"\n";
        tree.program(&format!(".pyenv/shims/{name}"), shim);
    }
    tree.file(".pyenv/version", "3.9.1\n");
    tree
}

#[test]
fn a_pyenv_shim_and_its_siblings_become_links_to_the_selected_version() {
    let found = pyenv().discover(&["python3"]);
    assert_eq!(found.program, ".pyenv/versions/3.9.1/bin/python3");
    assert_eq!(found.mounts, [".pyenv/versions/3.9.1"]);
    let link = |name| format!(".pyenv/shims/{name} -> .pyenv/versions/3.9.1/bin/{name}");
    assert_eq!(found.links, ["python", "python3"].map(link));
}

#[test]
fn pyenv_takes_the_variable_then_the_nearest_file_then_the_default() {
    let mut tree = pyenv();
    tree.file("ws/.python-version", "# newest\n3.7\n3.12\n");
    assert_eq!(tree.mounts(&["python"]), [".pyenv/versions/3.12.10"]);
    tree.variables = vec![("PYENV_VERSION", "3.12.2:3.9.1")];
    assert_eq!(tree.mounts(&["python"]), [".pyenv/versions/3.12.2"]);
    tree.variables = vec![("PYENV_VERSION", "system")];
    assert!(tree.try_discover(&["python"]).unwrap_err().cause().contains("no selected version"));
    assert_eq!(tree.python("other").mounts(&["python"]), ["other"]);
}

#[test]
fn an_asdf_package_runs_on_the_node_that_it_is_installed_in() {
    let mut tree = Tree::new(&[".asdf/shims"]);
    let prefixes = [".asdf/installs/nodejs/20.1.0", ".asdf/installs/nodejs/22.3.0"];
    for prefix in prefixes {
        tree.node(prefix).package(&format!("{prefix}/lib/node_modules/b"), "b");
        tree.link(&format!("{prefix}/bin/b"), "../lib/node_modules/b/dist/index.js");
    }
    for name in ["node", "b"] {
        let shim = "#!/usr/bin/env bash\n# asdf-plugin: nodejs 20.1.0\nexec asdf exec \"$@\"\n";
        tree.program(&format!(".asdf/shims/{name}"), shim);
    }
    tree.file(".tool-versions", "nodejs 20.1.0 # default\n").file("ws/.tool-versions", "ruby 3\n");
    assert_eq!(tree.mounts(&["b"]), prefixes[..1]);
    let found = tree.file("ws/.tool-versions", "nodejs 22.3.0\n").discover(&["b"]);
    assert_eq!(found.mounts, prefixes[1..]);
    assert!(found.package.is_some());
    tree.variables = vec![("ASDF_NODEJS_VERSION", "20.1.0")];
    assert_eq!(tree.mounts(&["b"]), prefixes[..1]);
}

#[test]
fn mise_takes_the_nearest_config_and_finds_tools_of_other_backends() {
    let tree = Tree::new(&[".local/share/mise/shims"]);
    let at = |path: &str| format!(".local/share/mise/installs/{path}");
    tree.node(&at("node/20.1.0")).node(&at("node/22.3.0")).link(&at("node/lts"), "./22.3.0");
    tree.package(&at("npm-a-b/1.0.0/lib/node_modules/@a/b"), "@a/b");
    tree.link(&at("npm-a-b/1.0.0/bin/b"), "../lib/node_modules/@a/b/dist/index.js");
    tree.program(".local/bin/mise", ELF);
    for name in ["node", "b"] {
        tree.link(&format!(".local/share/mise/shims/{name}"), "~/.local/bin/mise");
    }
    tree.file(".config/mise/config.toml", "[tools]\nnode = 'lts'\n'npm:@a/b' = 'latest'\n");
    assert_eq!(tree.mounts(&["node"]), [at("node/22.3.0")]);
    tree.file("ws/mise.toml", "[tools]\nnode = { version = '20' }\n");
    assert_eq!(tree.mounts(&["b"]), [at("node/20.1.0"), at("npm-a-b/1.0.0/lib/node_modules")]);
}

#[test]
fn volta_takes_the_projects_node_but_a_tools_own() {
    let tree = Tree::new(&[".volta/bin"]);
    let at = |path: &str| format!(".volta/tools/image/{path}");
    tree.node(&at("node/18.0.0")).node(&at("node/20.1.0")).node(&at("node/22.3.0"));
    tree.package(&at("packages/@a/b/lib/node_modules/@a/b"), "@a/b");
    tree.link(&at("packages/@a/b/bin/b"), "../lib/node_modules/@a/b/dist/index.js");
    tree.program(".volta/bin/volta-shim", ELF);
    for name in ["node", "b"] {
        tree.link(&format!(".volta/bin/{name}"), "~/.volta/bin/volta-shim");
    }
    tree.file(".volta/tools/user/platform.json", r#"{"node": {"runtime": "20.1.0", "npm": null}}"#);
    let tool = r#"{"package": "@a/b", "platform": {"node": "18.0.0"}}"#;
    tree.file(".volta/tools/user/bins/b.json", tool);
    assert_eq!(tree.mounts(&["node"]), [at("node/20.1.0")]);
    tree.file("ws/package.json", r#"{"volta": {"node": "22.3.0"}}"#);
    assert_eq!(tree.mounts(&["node"]), [at("node/22.3.0")]);
    assert_eq!(tree.mounts(&["b"]), [at("node/18.0.0"), at("packages/@a/b/lib/node_modules")]);
}
