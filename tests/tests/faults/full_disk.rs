//! A disk that runs out of blocks, or of inodes, at seeded points of a job.

use std::fs;

use mecha_harness::or_skip;

use crate::dice::Dice;
use crate::files;
use crate::job::Subject;

/// From no room at all until the job fits.
pub(crate) fn with_ever_more_room(subject: &Subject<'_>) {
    let works = subject.job.scene.command("unshare").args(["-Urm", "true"]).output();
    let works = works.ok().filter(|ended| ended.status.success());
    let Some(_) = or_skip(works, "this user cannot make a mount namespace") else { return };
    let (mut dice, mut failures) = (Dice::new(), 0);
    for (unit, stride) in [("blocks", 600), ("inodes", 60)] {
        let mut room = if subject.job.is_slow { dice.below(stride) } else { 0 };
        loop {
            let (is_done, failed) = with_room(subject, unit, room);
            failures += usize::from(failed);
            if is_done {
                break;
            }
            assert!(room < 100_000, "it never fits");
            let stride = if subject.job.is_slow { stride + room } else { room / 4 };
            room += 1 + stride / 2 + dice.below(stride + 1);
        }
    }
    assert!(failures > 0, "it never said that the disk was full");
}

/// Whether the job did all of its work, and whether it said that the disk was full.
fn with_room(subject: &Subject<'_>, unit: &str, room: usize) -> (bool, bool) {
    println!("with room for {room} {unit}");
    subject.rewind();
    let scene = subject.job.scene;
    let (root, room) = (scene.root.to_str().unwrap(), room.to_string());
    let script = include_str!("full_disk.sh");
    let ran = subject.run(&["unshare", "-Urm", "sh", "-c", script, "sh", root, unit, &room]);
    let disk = scene.root.join("disk");
    files::copy(scene, &disk, &scene.root);
    fs::remove_dir_all(disk).unwrap();

    let left = subject.is_sound();
    let is_done = ran.code == Some(0) && subject.is_done(&left);
    let says_why = (ran.out.clone() + &ran.err).to_lowercase().contains("no space left on device");
    match ran.code {
        Some(0) => assert!(is_done || subject.job.has_cache, "it claims success: {ran:#?}"),
        code => assert!(code.is_some() && says_why && !ran.err.contains("panicked"), "{ran:#?}"),
    }
    let is_staged = |path: &&std::path::PathBuf| path.to_string_lossy().contains("/.mecha-");
    assert_eq!(left.0.keys().find(is_staged), None);
    (subject.job.after_full_disk)();
    if !is_done {
        subject.recovers();
    }
    (is_done, says_why)
}
