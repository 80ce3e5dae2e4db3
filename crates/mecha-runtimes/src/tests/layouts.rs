//! Installations as installers lay them out.

use super::*;

const NVM: &str = ".nvm/versions/node/v22.3.0";

#[test]
fn a_global_package_under_nvm_gets_that_version_with_its_npmrc_hidden() {
    let tree = Tree::new(&[".nvm/versions/node/v22.3.0/bin"]);
    tree.node(NVM).node(".nvm/versions/node/v18.0.0").file(&format!("{NVM}/etc/npmrc"), "");
    tree.package(&format!("{NVM}/lib/node_modules/@a/b"), "@a/b");
    tree.link(&format!("{NVM}/bin/serve"), "../lib/node_modules/@a/b/dist/index.js");
    let found = tree.discover(&["serve"]);
    assert_eq!(found.mounts, [NVM]);
    assert_eq!(found.hidden, [format!("{NVM}/etc/npmrc")]);
    assert_eq!(found.package, Some(format!("@a/b in {NVM}/lib/node_modules/@a/b")));
}

#[test]
fn fnm_is_reached_through_its_link_for_the_shell() {
    let tree = Tree::new(&[".local/state/fnm_multishells/7_1/bin"]);
    let prefix = ".local/share/fnm/node-versions/v22.3.0/installation";
    tree.node(prefix).link(".local/share/fnm/aliases/default", &format!("~/{prefix}"));
    tree.link(".local/state/fnm_multishells/7_1", "~/.local/share/fnm/aliases/default");
    let found = tree.discover(&["node"]);
    assert_eq!(found.mounts, [prefix]);
    assert_eq!(found.links.len(), 2, "{found:?}");
}

#[test]
fn a_package_gets_its_whole_tree_and_not_the_project_around_it() {
    let tree = Tree::new(&["n/bin"]);
    tree.node("n").file("app/package.json", r#"{"name": "app"}"#);
    tree.package("app/node_modules/a/node_modules/b", "b");
    tree.link("app/node_modules/.bin/b", "../a/node_modules/b/dist/index.js");
    assert_eq!(tree.mounts(&["~/app/node_modules/.bin/b"]), ["app/node_modules", "n"]);
}

#[test]
fn a_pnpm_wrapper_is_followed_to_its_store() {
    let tree = Tree::new(&[".local/share/pnpm", "n/bin"]);
    let package = "global/5/.pnpm/b@1.0.0/node_modules/b";
    let wrapper = format!(
        "#!/bin/sh\nbasedir=$(dirname \"$0\")\nif [ -x \"$basedir/node\" ]; then\n  \
         exec \"$basedir/node\" \"$basedir/{package}/dist/index.js\" \"$@\"\nelse\n  \
         exec node \"$basedir/{package}/dist/index.js\" \"$@\"\nfi\n"
    );
    tree.node("n").package(&format!(".local/share/pnpm/{package}"), "b");
    let found = tree.program(".local/share/pnpm/b", &wrapper).discover(&["b"]);
    assert_eq!(found.mounts, [".local/share/pnpm/b", ".local/share/pnpm/global/5/.pnpm", "n"]);
    assert!(found.package.unwrap().starts_with("b in "));
}

#[test]
fn bun_and_deno_are_one_file_each() {
    let tree = Tree::new(&[".bun/bin", ".deno/bin"]);
    let modules = ".bun/install/global/node_modules";
    tree.program(".bun/bin/bun", ELF).package(&format!("{modules}/b"), "b");
    tree.program(&format!("{modules}/b/dist/index.js"), "#!/usr/bin/env bun\n");
    tree.link(".bun/bin/b", "../install/global/node_modules/b/dist/index.js");
    assert_eq!(tree.mounts(&["b"]), [".bun/bin/bun", modules]);

    tree.program(".deno/bin/deno", ELF).file("d/deno.json", "{}").file("d/main.ts", "");
    tree.program(".deno/bin/d", "#!/bin/sh\nexec deno run -A 'file://~/d/main.ts' \"$@\"\n");
    assert_eq!(tree.mounts(&["d"]), [".deno/bin/d", ".deno/bin/deno", "d"]);
}

#[test]
fn a_uv_tool_gets_its_venv_and_the_managed_python_behind_it() {
    let tree = Tree::new(&[".local/bin"]);
    let (venv, python) = (".local/share/uv/tools/t", ".local/share/uv/python/cpython-3.12.1");
    tree.python(python).link(".local/share/uv/python/cpython-3.12", &format!("~/{python}"));
    tree.venv(venv, ".local/share/uv/python/cpython-3.12");
    tree.file(&format!("{venv}/uv-receipt.toml"), "");
    let found = tree.link(".local/bin/serve", &format!("~/{venv}/bin/serve")).discover(&["serve"]);
    assert_eq!(found.mounts, [python, venv]);
    assert_eq!(found.links.len(), 2, "{found:?}");
    assert_eq!(found.hidden, [format!("{venv}/uv-receipt.toml")]);
}

#[test]
fn a_pipx_tool_gets_the_venv_that_its_tools_share() {
    let tree = Tree::new(&[]);
    let site = "lib/python3.12/site-packages";
    tree.python("py").venv("pipx/shared", "py").venv("pipx/venvs/t", "py");
    tree.venv("pipx/venvs/other", "py");
    tree.file(&format!("pipx/venvs/t/{site}/pipx_shared.pth"), &format!("~/pipx/shared/{site}\n"));
    assert_eq!(tree.mounts(&["~/pipx/venvs/t/bin/serve"]), ["pipx/shared", "pipx/venvs/t", "py"]);
}

#[test]
fn a_venv_with_a_copied_interpreter_keeps_its_path_and_gets_its_base() {
    let tree = Tree::new(&[]);
    tree.python("py").venv("v", "py").program("v/bin/python", ELF);
    let found = tree.discover(&["~/v/bin/python3", "-m", "demo"]);
    assert_eq!(found.program, "v/bin/python3");
    assert_eq!(found.mounts, ["py", "v"]);
}

#[test]
fn the_shell_trampolines_of_pip_and_uv_are_followed() {
    let tree = Tree::new(&[]);
    tree.python("py").venv("my env", "py");
    let relocatable = r#""$(dirname -- "$(realpath -- "$0")")"/'python'"#;
    for python in [r#""~/my env/bin/python""#, "'~/my env/bin/python'", relocatable] {
        let script = format!("#!/bin/sh\n'''exec' {python} \"$0\" \"$@\"\n' '''\nimport sys\n");
        tree.program("my env/bin/serve", &script);
        assert_eq!(tree.mounts(&["~/my env/bin/serve"]), ["my env", "py"], "{python}");
    }
}

#[test]
fn a_venvs_editable_installs_are_mounted_without_their_credentials() {
    let tree = Tree::new(&[]);
    let site = "v/lib/python3.12/site-packages";
    tree.python("py").venv("v", "py").file("a/.env", "").file("b/flat/__init__.py", "");
    tree.file(&format!("{site}/_a.pth"), "import os\n~/a\n~\n");
    tree.file(&format!("{site}/__editable___b_finder.py"), "MAPPING = {'flat': '~/b/flat'}\n");
    let found = tree.discover(&["~/v/bin/serve"]);
    assert_eq!(found.mounts, ["a", "b/flat", "py", "v"]);
    assert_eq!(found.hidden, ["a/.env"]);
    assert!(found.notes.contains(r#"--ro "~""#), "{found:?}");
}

#[test]
fn of_a_shared_sites_editable_installs_only_the_commands_own_is_mounted() {
    let tree = Tree::new(&["py/bin"]);
    tree.python("py").file("a/demo/__init__.py", "").file("b/diary/__init__.py", "");
    tree.file("py/lib/python3.12/site-packages/easy-install.pth", "~/a\n~/b\n");
    tree.program("py/bin/serve", "#!~/py/bin/python\nimport re\nfrom demo.cli import main\n");
    assert_eq!(tree.mounts(&["serve"]), ["a", "py"]);
    assert_eq!(tree.mounts(&["python", "-um", "diary.main"]), ["b", "py"]);
    tree.file("ws/bin/serve", "import diary\n");
    assert_eq!(tree.mounts(&["python", "bin/serve"]), ["py"], "a server could have written it");
}

#[test]
fn pip_user_gets_its_site_and_a_variable_that_points_there() {
    let tree = Tree::new(&[".local/bin"]);
    let site = ".local/lib/python3.12/site-packages";
    tree.python("py").file(&format!("{site}/demo.py"), "").file(".local/share/keyrings/k", "");
    tree.program(".local/bin/serve", "#!~/py/bin/python3\nfrom demo import main\n");
    assert_eq!(tree.mounts(&["serve"]), [".local/bin/serve", site, "py"]);
    let found = tree.try_discover(&["serve"]).unwrap();
    let (name, value, _) = found.variables()[0];
    assert_eq!((name, value), ("PYTHONUSERBASE", &*tree.home.join(".local")));
    assert_eq!(tree.venv("v", "py").mounts(&["~/v/bin/serve"]), ["py", "v"], "a venv ignores it");
}

#[test]
fn condas_base_does_not_bring_its_environments() {
    let tree = Tree::new(&[]);
    for prefix in ["conda", "conda/envs/e"] {
        tree.python(prefix).file(&format!("{prefix}/conda-meta/history"), "");
        tree.file(&format!("{prefix}/conda-meta/state"), "")
            .file(&format!("{prefix}/.condarc"), "");
    }
    let base = tree.discover(&["~/conda/bin/python"]);
    assert_eq!(base.mounts, ["conda/bin", "conda/conda-meta", "conda/lib"]);
    assert_eq!(base.hidden, ["conda/conda-meta/state"]);
    let env = tree.discover(&["~/conda/envs/e/bin/python"]);
    assert_eq!(env.mounts, ["conda/envs/e"]);
    assert_eq!(env.hidden, ["conda/envs/e/.condarc", "conda/envs/e/conda-meta/state"]);
}

#[test]
fn homebrew_brings_its_packages_and_not_its_services_data() {
    let tree = Tree::new(&["brew/bin"]);
    tree.program("brew/Cellar/t/1.0/bin/t", ELF).link("brew/bin/t", "../Cellar/t/1.0/bin/t");
    tree.link("brew/opt/t", "../Cellar/t/1.0").file("brew/var/db", "").file("brew/etc/my.cnf", "");
    assert_eq!(tree.mounts(&["t"]), ["brew/Cellar", "brew/bin", "brew/opt"]);
}

#[test]
fn a_binary_gets_itself_and_its_prefixs_libraries() {
    let tree = Tree::new(&[".cargo/bin", ".local/bin", "tool/bin"]);
    tree.program(".cargo/bin/a", ELF).file(".cargo/credentials.toml", "");
    assert_eq!(tree.mounts(&["a"]), [".cargo/bin/a"]);
    tree.program("tool/bin/b", ELF).file("tool/lib/libb.so", "").file("tool/notes", "");
    assert_eq!(tree.mounts(&["b"]), ["tool/bin/b", "tool/lib"]);
    tree.program(".local/bin/c", ELF).file(".local/lib/libc.so.1", "").file(".local/lib/x/y", "");
    assert_eq!(tree.mounts(&["c"]), [".local/bin/c", ".local/lib/libc.so.1"]);
}

#[test]
fn a_runtime_unpacked_into_a_shared_directory_does_not_bring_the_rest() {
    for prefix in [".local/", ""] {
        let tree = Tree::new(&[".local/bin", "bin"]);
        tree.node(&format!("./{prefix}")).file(&format!("{prefix}share/keyrings/k"), "");
        tree.program(&format!("{prefix}bin/backup"), "");
        let expected = ["bin/node", "lib/node_modules"].map(|part| format!("{prefix}{part}"));
        assert_eq!(tree.mounts(&["node"]), expected);
    }
}
