//! What `uv run` is missing is fetched into the store, and the project stays as it is.

use mecha_harness::ran;
use serde_json::json;

use crate::user::{User, assert_has, printed, report};

const MAIN: &str = "import plain\nplain.main()\n";

fn script(dependencies: &str) -> String {
    format!(
        "# /// script\n# requires-python = '>=3.8'\n# dependencies = {dependencies}\n# ///\n{MAIN}"
    )
}

/// Every file of a directory, with its size and time.
fn files_in(user: &User, dir: &std::path::Path) -> String {
    printed(user.scene.command("find").arg(dir).args(["-type", "f", "-printf", "%p %s %T@\\n"]))
}

#[test]
fn with_and_inline_dependencies_are_fetched_once() {
    let Some(user) = User::new() else { return };
    user.scene.write("a.py", MAIN);
    user.scene.write("b.py", script("['plain[more]']"));
    assert_has(&printed(&mut user.mecha_run("explain -- uv run b.py")), "not prepared yet");
    assert_eq!(user.requests(), "");
    assert_has(&printed(&mut user.mecha_run("prepare -- uv run b.py")), "uv run b.py (2 packages)");
    let first = user.start("uv run --with plain a.py --with x");
    assert_eq!((&first["args"], &first["writable"]), (&json!(["--with", "x"]), &json!(false)));

    let asked = user.requests();
    assert_eq!(user.start("uv run --with plain a.py --with x"), first);
    assert_eq!(user.start("uv run b.py")["installed"], json!(["extra", "plain"]));
    let wrapped = report(user.mecha_run("-- sh -c").arg(r#"A=1; exec uv run b.py "$A""#));
    assert_eq!(
        (&wrapped["installed"], &wrapped["args"]),
        (&json!(["extra", "plain"]), &json!(["1"]))
    );
    assert_eq!(user.requests(), asked);

    assert_has(&printed(&mut user.mecha_run("store list")), "uv run b.py");
    printed(&mut user.mecha_run("store prune --all"));
    assert_has(&printed(&mut user.mecha_run("explain -- uv run b.py")), "not prepared yet");
}

#[test]
fn a_project_without_an_environment_gets_its_locked_versions_and_its_own_command() {
    let Some(mut user) = User::new() else { return };
    user.publish("2.0");
    let manifest = "[project]\nname = 'my-notes'\nversion = '3'\ndependencies = ['plain']\n\
        scripts.notes = 'notes.cli:main'\noptional-dependencies.x = ['either']\n\
        [dependency-groups]\ndev = ['extra']\n[build-system]\nbuild-backend = 'hatchling.build'\n";
    user.write("code/notes/pyproject.toml", manifest);
    user.write("code/notes/uv.lock", "[[package]]\nname = \"plain\"\nversion = \"1.0\"\n");
    user.write("code/notes/src/notes/cli.py", "from plain import main\n");
    let dir = user.scene.home.join("code/notes");
    let before = files_in(&user, &dir);
    let started = user.start(&format!("uv --directory {} run notes", dir.display()));
    assert_eq!(started["version"], "1.0");
    assert_eq!(started["installed"], json!(["extra", "my-notes", "plain"]));
    let line = format!("uv run --project {} --no-dev --extra x notes", dir.display());
    assert_eq!(user.start(&line)["installed"], json!(["either", "my-notes", "plain"]));
    assert_eq!(files_in(&user, &dir), before);
    assert_eq!(user.leaks(), "");
}

#[test]
fn an_environment_is_added_to_or_stood_in_for_and_never_changed() {
    let Some(user) = User::new() else { return };
    let manifest =
        |list: &str| format!("[project]\nname='a'\nversion='1'\ndependencies = {list}\n");
    user.scene.write("pyproject.toml", manifest("['plain']"));
    user.scene.write("a.py", MAIN);
    printed(&mut user.command(user.bin.join("uv"), "sync"));
    let venv = user.scene.workspace.join(".venv");
    let (before, asked) = (files_in(&user, &venv), user.requests().len());
    // The command is the project's, and sees what was added.
    assert_eq!(user.start("uv run --with extra plain")["installed"], json!(["extra", "plain"]));
    assert!(!user.requests()[asked..].contains("plain"));

    user.scene.write("pyproject.toml", manifest("['plain', 'either']"));
    assert_eq!(user.start("uv run a.py")["installed"], json!(["either", "plain"]));
    assert_eq!(user.start("uv run --no-sync a.py")["installed"], json!(["plain"]));
    assert_eq!(files_in(&user, &venv), before);
}

#[test]
fn a_file_that_a_server_can_write_names_no_address() {
    let Some(user) = User::new() else { return };
    let url = format!("http://{}/files/plain-1.0-py3-none-any.whl", user.host);
    user.scene.write("b.py", script(&format!("['plain @ {url}']")));
    assert_has(&printed(&mut user.mecha_run("explain -- uv run b.py")), "cannot fetch");
    printed(&mut user.mecha_run("prepare -- uv run b.py"));

    user.write("private.txt", "plain\n");
    let link = user.scene.workspace.join("list.txt");
    std::os::unix::fs::symlink(user.scene.home.join("private.txt"), link).unwrap();
    printed(&mut user.mecha_run("prepare -- uv run --with-requirements list.txt plain"));

    let project = "[project]\nname = 'a'\nversion = '1'\ndependencies = ['plain']\n[tool.uv]\n";
    for setting in [format!("sources.plain.url = '{url}'"), format!("index-url = '{url}'")] {
        user.scene.write("pyproject.toml", format!("{project}{setting}"));
        let error = user.refusal("uv run plain");
        assert_has(&error, "indexes or sources of its own");
        assert_has(&error, "uv sync");
    }
    assert_eq!(user.requests(), "");
    assert_eq!(report(&mut user.command(user.bin.join("uv"), "run b.py"))["name"], "plain");
}

#[test]
fn requirements_that_a_server_could_have_changed_wait_for_prepare() {
    let Some(user) = User::new() else { return };
    user.scene.write("b.py", script("['plain']"));
    user.start("uv run b.py");
    user.scene.write("b.py", script("['plain', 'either']"));
    let asked = user.requests();
    for line in ["-- uv run b.py", "-- env A=1 uv run ./b.py more", "explain -- uv run b.py"] {
        let error = ran(&mut user.mecha_run(line)).err;
        assert_has(&error, "[plain, either]");
        assert_has(&error, "mecha-run prepare");
    }
    assert_eq!(user.requests(), asked);
    printed(&mut user.mecha_run("prepare -- uv run b.py"));
    assert_eq!(user.start("uv run b.py")["installed"], json!(["either", "plain"]));

    // Its first start needed nothing fetched.
    let manifest = |list| format!("[project]\nname='a'\nversion='1'\ndependencies = {list}\n");
    user.scene.write("pyproject.toml", manifest("['plain']"));
    printed(&mut user.command(user.bin.join("uv"), "sync"));
    user.start("uv run plain");
    user.scene.write("pyproject.toml", manifest("['plain', 'extra']"));
    let asked = user.requests();
    assert_eq!(user.start("uv run plain")["installed"], json!(["plain"]));
    assert_eq!(user.requests(), asked);

    // No server can write this one.
    let line = format!("uv run {}/code/c.py", user.scene.home.display());
    for list in [json!(["plain"]), json!(["extra", "plain"])] {
        user.write("code/c.py", &script(&list.to_string()));
        assert_eq!(user.start(&line)["installed"], list);
    }
}

#[test]
fn a_file_with_another_hash_than_uv_lock_has_is_refused() {
    let Some(user) = User::new() else { return };
    let manifest = "[project]\nname='a'\nversion='1'\ndependencies = ['plain', 'sourced']\n";
    user.scene.write("pyproject.toml", manifest);
    printed(&mut user.command(user.bin.join("uv"), "lock"));
    let lock = std::fs::read_to_string(user.scene.workspace.join("uv.lock")).unwrap();
    for file in ["plain-1.0-py3-none-any.whl", "sourced-1.0.tar.gz"] {
        let at = lock.find(file).unwrap();
        let at = at + lock[at..].find("sha256:").unwrap() + "sha256:".len();
        user.scene.write("uv.lock", lock.replace(&lock[at..at + 64], &"0".repeat(64)));
        assert_has(&user.refusal("uv run plain"), "Hash mismatch");
    }
    user.scene.write("uv.lock", lock);
    printed(&mut user.mecha_run("prepare -- uv run plain"));
    assert_eq!(user.start("uv run plain")["installed"], json!(["hooked", "plain", "sourced"]));
}
