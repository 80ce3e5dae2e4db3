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
fn a_commit_keeps_the_rest_in_a_repository_a_linked_worktree_and_a_submodule() {
    let layouts = format!(
        "{FILES} && git worktree add -q ../linked && git init -q ../super
        git -C ../super submodule -q add \"$PWD\" sub"
    );
    let script = "echo 2 >> a && touch new && git add -A && git commit -qam inside
        git reset -q && git commit -q --allow-empty -am again
        ! git add -f .env 2>/dev/null && ! touch \"$(git rev-parse --git-path hooks)/pre-commit\"";
    for backend in Backend::all() {
        let scene = repository(&layouts);
        for top in [".", "../linked", "../super/sub"] {
            let there = |script: &str| host(&scene, &format!("cd {top} && {script}"));
            there(
                "echo mine >> top && echo A=1 > 'my app/.env' && echo .env >> .gitignore && git commit -qm env .gitignore",
            );
            sh(&backend, &scene, &format!("{top}/my app"), &["--git-write"], script).ok();
            let tree = ".gitignore,my app/a,my app/new,other/b,top,";
            assert_eq!(there(TREE), tree, "{backend:?} {top}");
            assert_eq!(
                there("git log -2 --format=%s && git status --short"),
                "again\ninside\n M top"
            );
            assert_eq!(there("git fsck --no-dangling && git ls-files -t | cut -c1 | uniq"), "H");
        }
    }
}

#[test]
fn what_the_user_does_meanwhile_reaches_the_server_and_is_never_undone() {
    for backend in Backend::all() {
        let scene = repository(FILES);
        let mut shell = Shell::start(&backend, &scene, &["--git-write", "--workspace=my app"]);
        host(
            &scene,
            "git switch -qc next && touch other/c && git add . && git commit -qm user && git pack-refs --all",
        );
        let is_current = "git log -1 | grep user && git ls-files .. | grep other/c && test -z \"$(git status -s)\"";
        eventually("the user's commit", || shell.run(is_current) == Some(true));
        assert_eq!(
            shell.run("touch new && git add -A && git switch -qc last && git commit -qam inside"),
            Some(true)
        );
        assert_eq!(shell.end().0, Some(0));
        assert_eq!(host(&scene, "git status -sb"), "## last");
        assert_eq!(host(&scene, TREE), ".gitignore,my app/a,my app/new,other/b,other/c,top,");
        assert_eq!(host(&scene, "ls ~/.local/share/mecha/git/v1"), "");
    }
}

#[test]
fn git_is_withheld_where_a_commit_could_lose_a_file() {
    let Some(backend) = Backend::native() else { return };
    let conflict =
        "git switch -qc side && echo 2 > top && git commit -qam side && git switch -q main
        echo 3 > top && git commit -qam main && ! git merge side";
    for (state, why) in [("git update-index --split-index", "split"), (conflict, "conflict")] {
        let scene = repository(&format!("{FILES} && {state}"));
        let commit = sh(&backend, &scene, "my app", &["--git-write"], "git commit -am inside");
        assert_has(&commit.err, why);
        assert_has(&commit.err, "not a git repository");
    }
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
        let started = sh(&backend, &scene, dir, &["--ephemeral", "--git-write"], "cat a; git log");
        assert_eq!(started.out.trim(), "1");
        assert_has(&started.err, "git will not work");
    }
}

#[test]
fn a_users_sparse_index_and_sha256_survive_a_commit() {
    let Some(backend) = Backend::native() else { return };
    let scene = repository(&format!(
        "rm -rf .git && git init -q --object-format=sha256 && {FILES}
        git sparse-checkout set --sparse-index 'my app'"
    ));
    sh(&backend, &scene, "my app", &["--git-write"], "echo 2 > a; git commit -qam two").ok();
    assert_eq!(host(&scene, "git status --short && git log --format=%s"), "two\nfiles");
    assert_eq!(host(&scene, TREE), ".gitignore,my app/a,other/b,top,");
}
