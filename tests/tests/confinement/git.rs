//! Git in a confined workspace: reads work, and nothing can be planted for the host's git to run.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use mecha_harness::assert_has;
use mecha_tests::{Passthrough, Scene};

use crate::backend::{Backend, ran, text};
use crate::fallback::ended;
use crate::shell::Shell;

/// A scene whose user has a git identity, after `script` has run on the host in a fresh repository.
pub(crate) fn repository(script: &str) -> Scene {
    let scene = Scene::new();
    scene.write(
        scene.home.join(".gitconfig"),
        "[user]\nname = Test User\nemail = user@example.com\n[protocol \"file\"]\nallow = always\n",
    );
    host(
        &scene,
        &format!("git init -q -b main && git commit -q --allow-empty -m first && {script}"),
    );
    scene
}

pub(crate) fn host(scene: &Scene, script: &str) -> String {
    ran(scene.command("sh").args(["-c", script])).ok()
}

const SUBMODULE: &str = "git clone -q . ../origin && git submodule -q add \"$PWD/../origin\" libs/sub && git commit -qm sub";

#[test]
fn only_git_write_opens_the_repository() {
    for backend in Backend::all() {
        let scene = repository("touch new");
        assert_eq!(
            backend.sh(&scene, &[], "git log --format=%s && git status --short").ok(),
            "first\n?? new"
        );
        let commit = "git add new && git commit -qm second || exit 1";
        backend.sh(&scene, &[], commit).denied();
        backend.sh(&scene, &["--git-write", "--read-only"], commit).denied();
        backend.sh(&scene, &["--git-write"], commit).ok();
        assert_eq!(
            host(&scene, "git log -1 --format='%s %an %ae'"),
            "second Test User user@example.com"
        );
    }
}

#[test]
fn git_write_leaves_hooks_and_config_shut() {
    let scripts = [
        "touch .git/hooks/pre-commit",
        "echo >> .git/config",
        "echo >> .git/modules/libs/sub/config",
        "echo >> .git/worktrees/linked/commondir",
        "echo >> libs/sub/.git",
        "mv .git/hooks away && mv away .git/hooks",
        "mv libs away && mv away libs",
        "mv .git away && mv away .git",
    ];
    for backend in Backend::all() {
        let scene = repository(&format!("{SUBMODULE} && git worktree add -q ../linked"));
        let mut shell = Shell::start(&backend, &scene, &["--git-write"]);
        for script in scripts {
            assert_eq!(shell.run(script), Some(false), "{script}");
        }
        shell.end();
        host(&scene, &scripts.join(" && "));
    }
}

#[test]
fn a_commondir_is_refused_or_else_ends_the_server_and_stops_the_next_launch() {
    for backend in Backend::all() {
        let scene = repository("true");
        let mut shell = Shell::start(&backend, &scene, &["--git-write"]);
        let planted = shell.run("echo ../evil > .git/commondir");
        if !backend.is_watched() {
            assert_eq!(planted, Some(false));
            assert_eq!(host(&scene, "git rev-parse --git-common-dir"), ".git");
            continue;
        }
        assert_has(&ended(shell), "commondir\" appeared");
        for flags in [&[][..], &["--git-write"]] {
            backend.sh(&scene, flags, "true").refused("commondir");
        }
        backend.sh(&scene, &["--hide=.git/commondir"], "true").ok();
        host(&scene, "rm .git/commondir");
        // Nor does it help to exit at once.
        let quick = backend.sh(&scene, &["--git-write"], "echo ../evil > .git/commondir");
        assert_has(&quick.err, "commondir\" appeared");
    }
}

#[test]
fn hooks_that_lie_in_the_work_tree_are_protected() {
    for backend in Backend::all() {
        let scene = repository("git config include.path ../shared.gitconfig");
        scene.write("shared.gitconfig", "[core]\nhooksPath = tools/hooks\n");
        scene.write("tools/hooks/pre-commit", "");
        scene.write("scripts/check", "");
        symlink("../../scripts/check", scene.workspace.join(".git/hooks/pre-push")).unwrap();
        let files = ["shared.gitconfig", "tools/hooks/pre-commit", "scripts/check"];
        for file in files {
            backend.sh(&scene, &[], &format!("echo >> {file}")).denied();
        }
        backend.sh(&scene, &[], "touch tools/other scripts/other").ok();
    }
}

#[test]
fn repositories_below_the_workspace_are_protected_too() {
    for backend in Backend::all() {
        let scene = Scene::new();
        host(&scene, "git init -q one && git init -q group/two");
        for repository in ["one", "group/two"] {
            backend.sh(&scene, &[], &format!("touch {repository}/file")).ok();
            backend.sh(&scene, &[], &format!("touch {repository}/.git/hooks/pre-commit")).denied();
        }
    }
}

#[test]
fn a_locked_directory_does_not_pass_for_one_with_nothing_to_protect() {
    if rustix::process::geteuid().is_root() {
        return; // Nothing is locked to root.
    }
    for backend in Backend::all() {
        let scene = repository(
            "git init -q nested && mkdir -p a/b/c/d && touch a/b/c/d/hook && ln -s ../../a/b/c/d/hook .git/hooks/pre-push",
        );
        // As an earlier server could, whether or not a watcher then ended it.
        host(&scene, "chmod 0 a/b/c");
        backend.sh(&scene, &[], "chmod 700 a/b/c; echo >> a/b/c/d/hook").refused("cannot be read");
        host(&scene, "chmod 700 a/b/c");
        host(&scene, "chmod 0 nested");
        let ran = backend.sh(&scene, &[], "chmod 700 nested; touch nested/.git/hooks/pre-commit");
        if backend.is_watched() {
            ran.refused("cannot be read");
        } else {
            ran.denied();
        }
        fs::set_permissions(scene.workspace.join("nested"), PermissionsExt::from_mode(0o700))
            .unwrap();
    }
}

#[test]
fn git_works_in_a_linked_worktree_and_in_a_submodule() {
    for backend in Backend::all() {
        let scene = repository(&format!(
            "{SUBMODULE} && git worktree add -q -b linked '../linked tree' && touch private"
        ));
        for (dir, hooks) in
            [("../linked tree", ".git/hooks"), ("libs/sub", ".git/modules/libs/sub/hooks")]
        {
            let inside = |flags: &[&str], script: &str| {
                ran(backend
                    .command(&scene, flags)
                    .args(["sh", "-c", script])
                    .current_dir(scene.workspace.join(dir)))
            };
            inside(&[], "git log --oneline | grep first && git status").ok();
            let commit = "git commit -q --allow-empty -m inside || exit 1";
            inside(&[], commit).denied();
            inside(&["--git-write"], commit).ok();
            let main = scene.workspace.display();
            for script in [
                format!("touch {main}/{hooks}/pre-commit"),
                format!("cat {main}/private"),
                "echo >> .git".into(),
            ] {
                inside(&["--git-write"], &script).denied();
            }
        }
    }
}

#[test]
fn a_planted_git_file_mounts_nothing() {
    for backend in Backend::all() {
        let scene = repository("git worktree add -q ../linked && mkdir ../planted");
        let (planted, git) = (scene.root.join("planted"), scene.workspace.join(".git"));
        let read = format!("cat {}/HEAD", git.display());
        let from = |dir: &std::path::Path| {
            ran(backend.command(&scene, &[]).args(["sh", "-c", &read]).current_dir(dir))
        };
        from(&scene.root.join("linked")).ok();
        for target in
            [git.clone(), git.join("worktrees/linked"), planted.join("forged/worktrees/x")]
        {
            scene.write(planted.join(".git"), format!("gitdir: {}\n", target.display()));
            scene.write(planted.join("forged/worktrees/x/HEAD"), "");
            scene.write(planted.join("forged/worktrees/x/gitdir"), text(&planted.join(".git")));
            scene.write(planted.join("forged/worktrees/x/commondir"), text(&git));
            from(&planted).denied();
        }
    }
}

#[test]
fn the_identity_and_ignores_carry_over_and_nothing_else_does() {
    for backend in Backend::all() {
        let scene = repository("touch .env kept");
        let config = format!(
            "[user]\nname = Test User\nemail = home@example.com\n[core]\nexcludesFile = ~/ignores\n\
             [http]\nextraHeader = secret\n[includeIf \"gitdir:{0}/\"]\npath = work\n[includeIf \"gitdir:{0}-other/\"]\npath = other\n",
            scene.workspace.display()
        );
        for (name, content) in [
            (".gitconfig", &*config),
            ("ignores", ".env\n"),
            ("work", "[user]\nemail = work@example.com"),
            ("other", "[user]\nname = Wrong"),
        ] {
            scene.write(scene.home.join(name), content);
        }
        let script = "git config user.name; git config user.email; git status --short";
        assert_eq!(host(&scene, script), "Test User\nwork@example.com\n?? kept");
        for flags in [&[][..], &["--ephemeral"]] {
            assert_eq!(backend.sh(&scene, flags, script).ok(), host(&scene, script));
        }
        host(&scene, "git config http.extraHeader");
        backend.sh(&scene, &[], "git config http.extraHeader").denied();
    }
}

#[test]
fn a_repository_of_another_users_is_not_dubious_inside() {
    let Some(native) = Backend::native().filter(|_| rustix::process::geteuid().is_root()) else {
        return;
    };
    let scene = repository("chown -R 4242:4242 .git && git config --global safe.directory '*'");
    assert_eq!(
        native.sh(&scene, &[], "git log --format=%s").ok(),
        host(&scene, "git log --format=%s")
    );
    native.sh(&scene, &["--env=GIT_CONFIG_GLOBAL=/dev/null"], "git log || exit 1").denied();
}

#[test]
fn nothing_that_a_server_creates_makes_the_next_launch_guard_less() {
    for backend in Backend::all() {
        let scene = Scene::new();
        host(&scene, "git init -q group/project && touch .mcp.json group/.envrc");
        // The supervisor refuses these, and the watcher only names them.
        Backend::none().sh(&scene, &[], "mkdir objects refs && touch HEAD .git group/.git").ok();
        for file in [".mcp.json", "group/.envrc", "group/project/.git/config"] {
            backend.sh(&scene, &[], &format!("echo >> {file}")).denied();
        }
    }
}

#[test]
fn the_work_tree_cannot_be_made_to_stand_in_for_the_repository() {
    for backend in Backend::all() {
        let scene = repository("true");
        let ran = backend.sh(&scene, &["--git-write"], "mkdir objects refs; mv .git/HEAD HEAD");
        if backend.is_watched() {
            assert_has(&ran.err, &format!("{:?} became a git repository", scene.workspace));
        } else {
            ran.denied();
            assert!(!scene.workspace.join("HEAD").exists());
        }
    }
}

#[test]
fn the_hooks_of_a_repository_above_the_workspace_are_protected() {
    for backend in Backend::all() {
        let scene = repository("mkdir -p package/hooks && git config core.hooksPath package/hooks");
        backend.sh(&scene, &["--workspace=package"], "touch file").ok();
        backend.sh(&scene, &["--workspace=package"], "touch hooks/pre-commit").denied();
    }
}

#[test]
fn planted_git_config_cannot_have_a_host_file_copied_in() {
    let plants =
        ["ln -s ../../home/key git/ignore", "printf '[core]\\nexcludesFile = ~/key' > git/config"];
    for (backend, plant) in
        Backend::all().iter().flat_map(|backend| plants.map(|plant| (backend, plant)))
    {
        let scene = repository(
            "mkdir git ~/.config && ln -s \"$PWD/git\" ~/.config/git && echo secret > ~/key",
        );
        backend.sh(&scene, &[], plant).ok();
        assert_eq!(backend.sh(&scene, &[], "cat /mecha/gitignore").ok(), "");
        assert_eq!(
            backend.sh(&scene, &["--ro=../home/key"], "cat /mecha/gitignore").ok(),
            "secret"
        );
    }
}

#[test]
fn a_config_that_includes_itself_does_not_hang_the_launch() {
    for backend in Backend::all() {
        let scene = repository(
            "for dir in hooks info refs objects; do git config -f loop --add include.path $dir/../config; done",
        );
        host(&scene, "cat loop >> .git/config");
        backend.sh(&scene, &[], "true").ok();
    }
}
