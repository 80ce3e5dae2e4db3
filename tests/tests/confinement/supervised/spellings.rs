//! A file system that ignores case, as WSL2's `/mnt/c` does.

use mecha_harness::{assert_has, or_skip};
use mecha_tests::{Scene, mecha_run};

use crate::backend::{Backend, ran};

const MOUNT: &str = "
truncate -s 4M ../image && mkntfs -FQq ../image 2>/dev/null && mkdir ../ntfs || exit
lowntfs-3g -o ignore_case ../image ../ntfs && cd ../ntfs || exit
mkdir keys kept && echo SECRET | tee notes.txt .env keys/a .mcp.json > /dev/null
";

/// Prints what each backend let through.
const SUPERVISED: &str = r#"
tries='for file in NOTES.TXT .ENV KEYS/A; do grep -q SECRET $file && echo read $file; done
       ls KEYS | grep -q a && echo listed
       for file in .MCP.JSON MISE.TOML KEPT/NEW; do (echo x >> $file) && echo wrote $file; done
       echo x > PLAIN && echo plain'
"$0" --backend=native --hide notes.txt --hide keys --ro kept -- sh -c "$tries" | xargs
"$0" --backend=none -- sh -c "$tries" | xargs
"#;

/// A mount covers a file under one spelling only.
const WATCHED: &str = r#"
echo x > mise.toml
"$0" --backend=native --hide notes.txt -- cat .ENV NOTES.TXT 2>&1
open='--backend=native --ro .env --rw .mcp.json --hide keys'
"$0" $open -- sh -c 'cat .ENV KEYS/A; echo x > KEYS/A' 2> /dev/null
"$0" $open -- sh -c 'exec 3>> MISE.TOML; echo x >&3; sleep 60' 2>&1 | tail -n 1
"#;

/// What `script` prints on such a file system, in namespaces of the test's own.
fn printed_there(backend: Option<Backend>, script: &str) -> Option<String> {
    // The driver mounts for root alone.
    let backend = backend.filter(|_| rustix::process::geteuid().is_root())?;
    let scene = Scene::new();
    let path = format!("{}:/usr/sbin", Scene::PATH);
    let found = ran(scene.command("sh").args(["-c", "command -v lowntfs-3g"]).env("PATH", &path));
    or_skip(found.code.filter(|code| *code == 0), "ntfs-3g is not installed")?;
    let mut command = scene.command("unshare");
    command.args(["--mount", "--pid", "--fork", "--mount-proc"]).args(backend.wrapper);
    command.args(["sh", "-c", &format!("{MOUNT}{script}")]).arg(mecha_run());
    Some(ran(command.env("PATH", &path)).ok())
}

#[test]
fn protected_and_hidden_paths_hold_under_every_spelling() {
    let Some(printed) = printed_there(Backend::native(), SUPERVISED) else { return };
    let all = "read NOTES.TXT read .ENV read KEYS/A listed wrote .MCP.JSON wrote MISE.TOML wrote KEPT/NEW";
    assert_eq!(printed, format!("plain\n{all} plain"));
}

#[test]
fn without_a_supervisor_no_spelling_reads_a_hidden_file_or_writes_a_protected_one_unnoticed() {
    let Some(printed) = printed_there(Backend::fallback(), WATCHED) else { return };
    let [refusal, help, granted, ended] = Vec::from_iter(printed.lines())[..] else {
        panic!("{printed}");
    };
    for words in ["/.env", "/.mcp.json", "/notes.txt", "ignores case"] {
        assert_has(refusal, words);
    }
    assert_has(help, "--ro FILE");
    assert_eq!(granted, "SECRET");
    assert_has(ended, "/mise.toml\" was changed");
}
