//! SIGKILL, at seeded moments of a job.

use std::collections::BTreeMap;
use std::{fs, thread};

use mecha_harness::{or_skip, wait};

use crate::dice::Dice;
use crate::job::Subject;

/// The steps of writing a file, and of talking to a sandbox.
const CALLS: &str = "/^(mkdir|flock|write$|fallocate|f.*sync|syncfs|rename|unlink|rmdir|sendmsg)";
/// The steps of making an installation the current one.
const LAST_CALLS: &str = "/^(rename|fsync)";

/// One in each of several equal parts of the time that the job takes.
pub(crate) fn at_random_times(subject: &Subject<'_>) {
    let (mut dice, parts) = (Dice::new(), if subject.job.is_slow { 2 } else { 3 });
    for part in 0..parts {
        let time = subject.duration * (part * 1_000 + dice.below(1_000) as u32) / (parts * 1_000);
        println!("killed after {time:?} of {:?}", subject.duration);
        subject.rewind();
        let mut child = subject.start(&[]);
        thread::sleep(time);
        child.kill().unwrap();
        // Its input stays open, so that no server ends for lack of it.
        let _input = child.stdin.take();
        child.wait().unwrap();
        subject.is_sound();
        (subject.job.after_kill)();
        subject.recovers();
    }
    // The control: a process that is left would have been seen.
    let mut waiting = subject.start(&["sh", "-c", "cat"]);
    wait::until("its process is seen", || !subject.processes().is_empty());
    drop(waiting.stdin.take());
    waiting.wait().unwrap();
}

/// A write takes microseconds, which no timer would hit. So strace lists the job's calls, and then
/// kills it as it enters one of them.
pub(crate) fn at_system_calls(subject: &Subject<'_>) {
    let scene = subject.job.scene;
    let works = scene.command("strace").arg("true").output().ok().filter(|it| it.status.success());
    let Some(_) = or_skip(works, "strace is not installed, or may not trace") else { return };
    let log = scene.root.join("calls");
    let strace = |more: &[&str]| {
        subject.rewind();
        let words = ["strace", "-fy", "--detach-on=execve", "-o", log.to_str().unwrap()];
        subject.run(&[&words, more].concat())
    };
    let calls = if subject.job.is_slow { LAST_CALLS } else { CALLS };
    strace(&["-e", calls]).ok();

    let (mut dice, mut midway) = (Dice::new(), 0);
    for (call, mut turns) in turns(&fs::read_to_string(&log).unwrap(), scene.root.to_str().unwrap())
    {
        // A rename changes what the next run sees, so each is tried, and the sync that follows it.
        let is_telling = !subject.job.is_slow && (call.starts_with("rename") || call == "fsync");
        for _ in 0..if is_telling { turns.len() } else { 1 } {
            let turn = turns.swap_remove(dice.below(turns.len()));
            println!("killed at {call} number {turn}");
            let ran = strace(&["-e", &call, &format!("--inject={call}:signal=KILL:when={turn}")]);
            let left = subject.is_sound();
            midway +=
                usize::from(ran.code.is_none() && left != subject.old && !subject.is_done(&left));
            (subject.job.after_kill)();
            subject.recovers();
        }
    }
    assert!(midway > 0, "no kill came between the first change and the last");
}

/// For each call, which of a thread's turns at it bear on a file under `root`, or on a sandbox.
fn turns(log: &str, root: &str) -> BTreeMap<String, Vec<usize>> {
    let (mut counts, mut turns) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for line in log.lines() {
        let Some((start, arguments)) = line.split_once('(') else { continue };
        let [thread, call] = start.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        let count = counts.entry((thread, call)).or_insert(0);
        *count += 1;
        let subject =
            if call == "write" { arguments.split(',').next().unwrap() } else { arguments };
        if subject.contains(root) || call == "sendmsg" {
            turns.entry(call.to_owned()).or_default().push(*count);
        }
    }
    turns
}
