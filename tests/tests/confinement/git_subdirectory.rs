//! Git in a workspace below the top of its repository: the history is there, and the rest of the
//! work tree is neither seen nor taken for deleted.

use mecha_harness::assert_has;
use mecha_tests::Scene;

use crate::backend::{Backend, Ran, eventually, ran};
use crate::git::{host, repository};
use crate::shell::Shell;

const FILES: &str = "mkdir 'my app' other && echo 1 | tee 'my app/a' other/b top >/dev/null
    echo '*.log' > .gitignore && git add . && git commit -qm files";
const TREE: &str = "git ls-tree -r --name-only HEAD | tr '\\n' ,";

fn sh(backend: &Backend, scene: &Scene, dir: &str, flags: &[&str], script: &str) -> Ran {
    let mut command = backend.command(scene, flags);
    ran(command.args(["sh", "-c", script]).current_dir(scene.workspace.join(dir)))
}

#[test]
fn log_and_status_work_and_the_rest_is_out_of_sight() {
    let scene = repository(&format!(
        "{FILES} && git remote add origin https://ada:private@example.com/app
        echo private | tee -a top 'my app/x.log' >/dev/null && echo 2 >> 'my app/a'
        git update-index --index-version 4"
    ));
    let script = "git log --format=%s && git status --short && git remote get-url origin
        grep -rs private ../top ../other ../.git/config; git add a 2>/dev/null && echo added; true";
    for backend in Backend::all() {
        let seen = sh(&backend, &scene, "my app", &[], script).ok();
        assert_eq!(seen, "files\nfirst\n M a\nhttps://example.com/app", "{backend:?}");
    }
    let control = sh(&Backend::none(), &scene, "my app", &[], script).ok();
    assert_has(&control, "../top:private");
    assert_has(&control, "added");
    let Some(native) = Backend::native() else { return };
    let mut explain = native.subcommand(&scene, &["explain"], &[]);
    let plan = ran(explain.arg("true").current_dir(scene.workspace.join("my app"))).ok();
    assert_has(&plan, "can read the whole history");
    assert_ne!(sh(&native, &scene, "my app", &["--hide=../.git"], "git log").code, Some(0));
}

#[test]
fn git_write_changes_nothing_in_a_repository_a_linked_worktree_or_a_submodule() {
    let layouts = format!(
        "{FILES} && git worktree add -q ../linked && git init -q ../super
        git -C ../super submodule -q add \"$PWD\" sub"
    );
    let script = "echo 2 >> a; git status --short
        for change in 'add a' 'commit -qam inside' 'switch -qc next' 'branch other' 'tag v1' \
            'update-ref HEAD HEAD~' 'reset -q --soft HEAD~' 'pack-refs --all' 'hash-object -w a'
        do git $change >/dev/null 2>&1 && echo \"$change\"; done
        for name in HEAD index packed-refs hooks/pre-commit
        do touch \"$(git rev-parse --git-path $name)\" 2>/dev/null && echo $name; done; true";
    let state = "git for-each-ref && git symbolic-ref HEAD && git ls-files -st";
    for backend in Backend::all() {
        let scene = repository(&layouts);
        for top in [".", "../linked", "../super/sub"] {
            let there = |script: &str| host(&scene, &format!("cd {top} && {script}"));
            let before = there(state);
            let tried = sh(&backend, &scene, &format!("{top}/my app"), &["--git-write"], script);
            assert_has(&tried.err, "to commit, add --rw");
            assert_eq!(tried.ok().trim(), "M a", "{backend:?} {top}");
            assert_eq!(there(state), before);
        }
        let commit = "git commit -qam inside && git log -1 --format=%s";
        let with_top = ["--git-write", "--rw", scene.workspace.to_str().unwrap()];
        assert_eq!(sh(&backend, &scene, "my app", &with_top, commit).ok(), "inside");
        assert_eq!(host(&scene, TREE), ".gitignore,my app/a,other/b,top,");
    }
}

#[test]
fn what_the_user_does_meanwhile_reaches_the_server() {
    for backend in Backend::all() {
        let scene = repository(FILES);
        let mut shell = Shell::start(&backend, &scene, &["--workspace=my app"]);
        host(
            &scene,
            "git switch -qc next && touch other/c && git add . && git commit -qm user && git pack-refs --all",
        );
        let is_current = "git log -1 | grep user && git ls-files .. | grep other/c && test -z \"$(git status -s)\"";
        eventually("the user's commit", || shell.run(is_current) == Some(true));
        // Git cannot be given a true index while the user's is split.
        host(&scene, "git update-index --split-index");
        eventually("no repository", || shell.run("git rev-parse") == Some(false));
        host(&scene, "git update-index --no-split-index");
        eventually("the repository", || shell.run(is_current) == Some(true));
        let (code, warnings) = shell.end();
        assert_eq!(code, Some(0));
        assert_has(&warnings, "index is split");
        assert_eq!(host(&scene, "ls ~/.local/share/mecha/git/v1"), "");
    }
}

#[test]
fn a_conflict_outside_does_not_look_deleted() {
    let Some(backend) = Backend::native() else { return };
    let scene = repository(&format!(
        "{FILES} && git switch -qc side && echo 2 | tee top 'my app/a' && git commit -qam side
        git switch -q main && echo 3 | tee top 'my app/a' && git commit -qam main && ! git merge side"
    ));
    let script = "git status --short && ! git diff | grep deleted";
    assert_eq!(sh(&backend, &scene, "my app", &[], script).ok(), "UU a");
    assert_has(&host(&scene, "git status --short"), "UU top");
}

#[test]
fn a_repository_at_or_above_the_home_is_never_mounted() {
    let Some(backend) = Backend::native() else { return };
    for (top, is_mounted) in [("../home", false), ("..", false), ("../home/src", true)] {
        let scene = Scene::new();
        host(&scene, &format!("mkdir -p ~/src/app && git init -q {top}"));
        let found = sh(&backend, &scene, "../home/src/app", &[], "git status");
        assert_eq!(found.code == Some(0), is_mounted, "{top}: {}", found.err);
    }
}

#[test]
fn without_room_for_the_copy_the_server_starts_without_the_repository() {
    let Some(backend) = Backend::native() else { return };
    let scene = repository(&format!("{FILES} && git worktree add -q ../linked"));
    scene.write(scene.home.join(".local/share/mecha/git"), "in the way");
    for dir in ["my app", "../linked/my app"] {
        let started = sh(&backend, &scene, dir, &["--ephemeral"], "cat a; git log");
        assert_eq!(started.out.trim(), "1");
        assert_has(&started.err, "git will not work");
    }
}

#[test]
fn a_users_sparse_index_and_sha256_are_read() {
    let Some(backend) = Backend::native() else { return };
    let scene = repository(&format!(
        "rm -rf .git && git init -q --object-format=sha256 && {FILES}
        git sparse-checkout set --sparse-index 'my app'"
    ));
    let script = "echo 2 > a; git log --format=%s && git status --short";
    assert_eq!(sh(&backend, &scene, "my app", &[], script).ok(), "files\n M a");
}
