//! The host's git config: who a server's commits are from, and which scripts it cannot write.

use mecha_tests::{Passthrough, Scene};

use crate::backend::{Backend, ran};

const AUTHOR: &str = "git var GIT_AUTHOR_IDENT | cut -d' ' -f2";

fn host(scene: &Scene, script: &str) -> String {
    ran(scene.command("sh").args(["-ec", script])).ok()
}

/// Makes the user's email depend on `condition`.
fn work_email_if(scene: &Scene, condition: &str) {
    let user = "[user]\nname = Ada\nemail = home@example.com";
    let config = format!("{user}\n[includeIf \"{condition}\"]\npath = work");
    scene.write(scene.home.join(".gitconfig"), config);
    scene.write(scene.home.join("work"), "[user]\nemail = work@example.com");
}

#[test]
fn commits_get_the_email_that_a_condition_chooses() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    host(
        &scene,
        "git init -q -b topic/b --ref-format=reftable || git init -q -b topic/b
         git remote add origin https://example.com/team/app",
    );
    let (root, workspace) = (scene.root.display(), scene.workspace.display());
    for (holds, fails) in [
        (format!("worktree:{workspace}"), format!("worktree:{root}")),
        (format!("gitdir:{workspace}/.[f-h]it"), format!("gitdir:{workspace}/.[a-c]it")),
        ("onbranch:topic/".into(), "onbranch:main".into()),
        ("hasconfig:remote.*.url:**/team/*".into(), "hasconfig:remote.*.url:**/other/*".into()),
    ] {
        for (condition, email) in [(holds, "<work@example.com>"), (fails, "<home@example.com>")] {
            work_email_if(&scene, &condition);
            assert_eq!(native.sh(&scene, &[], AUTHOR).ok(), email, "{condition}");
        }
    }
}

#[test]
fn a_workspace_that_was_entered_through_a_link_matches_the_link() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    host(&scene, "git init -q app; ln -s \"$PWD\" ~/job");
    work_email_if(&scene, "gitdir:~/job/");
    for (dir, email) in [
        (scene.home.join("job/app"), "<work@example.com>"),
        (scene.workspace.join("app"), "<home@example.com>"),
    ] {
        assert_eq!(host(&scene, &format!("cd {}; {AUTHOR}", dir.display())), email);
        let mut from_shell = native.command(&scene, &[]);
        from_shell.args(["sh", "-c", AUTHOR]).current_dir(&dir).env("PWD", &dir);
        assert_eq!(ran(&mut from_shell).ok(), email);
        for flag in ["--workspace", "--rw"] {
            let flag = format!("{flag}={}", dir.display());
            assert_eq!(native.sh(&scene, &[&flag], AUTHOR).ok(), email, "{flag}");
        }
    }
}

#[test]
fn an_author_setting_and_optional_ignores_carry_over() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    host(&scene, "git init -q; touch default named");
    scene.write(scene.home.join(".config/git/ignore"), "default");
    scene.write(
        scene.home.join(".gitconfig"),
        "[author]\nemail = author@example.com\n[user]\nname = Ada\nemail = home@example.com\n\
         [core]\nexcludesFile = :(optional)~/ignores",
    );
    assert_eq!(native.sh(&scene, &[], AUTHOR).ok(), host(&scene, AUTHOR));
    assert_eq!(native.sh(&scene, &[], "git status --short").ok(), "?? named");
    scene.write(scene.home.join("ignores"), "named");
    assert_eq!(native.sh(&scene, &[], "git status --short").ok(), "?? default");
}

#[test]
fn scripts_that_the_config_names_are_protected_and_their_inputs_are_not() {
    let scripts = ["tools/lint.sh", "tools/clean", "hooks/pre-push", "tools/mine", "tools/later"];
    let scene = Scene::new();
    for file in scripts.iter().chain(&["src/main.c"]) {
        scene.write(file, "");
    }
    host(
        &scene,
        "git init -q; git config hook.lint.command 'sh tools/lint.sh src .'
         git config filter.f.clean 'tools/clean %f'; git config core.hooksPath ':(optional)hooks'
         git config --global hook.mine.command ./tools/mine
         git config --global includeIf.onbranch:later.path later
         git config --file ~/later hook.later.command tools/later",
    );
    for script in scripts {
        let write = format!("echo >> {script}");
        Backend::none().sh(&scene, &[], &write).ok();
        for backend in Backend::all() {
            backend.sh(&scene, &[], &write).denied();
        }
    }
    for backend in Backend::all() {
        backend.sh(&scene, &[], "echo >> src/main.c && touch new tools/other").ok();
    }
}
