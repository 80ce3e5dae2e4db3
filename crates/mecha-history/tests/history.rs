//! The recorder and the reader, on real files.
#![cfg(test)]

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use mecha_history::{
    Activity, ByServer, MAX_SEGMENT_BYTES, MAX_TOTAL_BYTES, Reader, Record, Recorder,
    distinct_denials,
};
use tempfile::tempdir;

const TIMEOUT: Duration = Duration::from_secs(60);

fn call(tool: &str, number: u64) -> Activity {
    Activity::Call { tool: tool.into(), outcome: "ok".into(), duration_ms: number }
}

fn write(recorder: &Recorder, server: &str, activities: impl IntoIterator<Item = Activity>) {
    for activity in activities {
        recorder.record(SystemTime::now(), server.into(), activity);
    }
    assert!(recorder.flush(TIMEOUT));
}

fn activities(reader: &mut Reader) -> Vec<Activity> {
    reader.read().unwrap().into_iter().map(|record| record.activity).collect()
}

fn files(state: &Path) -> Vec<PathBuf> {
    fs::read_dir(state.join("history/v1")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn size(state: &Path) -> u64 {
    files(state).iter().map(|file| file.metadata().unwrap().len()).sum()
}

#[test]
fn version_1_is_written_and_read_as_documented() {
    let state = tempdir().unwrap();
    let (recorder, name) = (Recorder::new(state.path()), "../a \"b\"\n");
    recorder.set_origin(name, "/p/.mcp.json".into(), "/p".into());
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(1_500);
    recorder.record(time, name.into(), call("echo", 3));
    assert!(recorder.flush(TIMEOUT));
    let [file] = &files(state.path())[..] else { panic!("not one file") };
    let line = r#"{"server":"../a \"b\"\n","origin":"/p/.mcp.json","directory":"/p","time":"1970-01-01T00:00:01.500Z","event":"call","tool":"echo","outcome":"ok","duration_ms":3}"#;
    assert_eq!(fs::read_to_string(file).unwrap().trim(), line);
    let (origin, directory) = (Some("/p/.mcp.json".into()), Some("/p".into()));
    let record = Record {
        time,
        server: name.into(),
        origin,
        directory,
        caller: None,
        activity: call("echo", 3),
    };
    assert_eq!(Reader::new(state.path(), Some(name)).read().unwrap(), [record]);
    assert_eq!(Reader::new(state.path(), Some("../a")).read().unwrap(), []);
}

#[test]
fn a_write_that_is_torn_anywhere_costs_only_its_own_record() {
    let state = tempdir().unwrap();
    let recorder = Recorder::new(state.path());
    write(&recorder, "a", [call("é", 0)]);
    let path = files(state.path()).remove(0);
    let whole = fs::read(&path).unwrap();
    let mut follower = Reader::new(state.path(), None);
    assert_eq!(activities(&mut follower), [call("é", 0)]);
    for cut in 0..whole.len() - 1 {
        File::options().append(true).open(&path).unwrap().write_all(&whole[..cut]).unwrap();
        assert_eq!(activities(&mut follower), []);
        write(&recorder, "a", [Activity::Started]);
        assert_eq!(activities(&mut follower), [Activity::Started], "{cut}");
    }
}

#[test]
fn many_writers_lose_and_mix_nothing_across_a_new_segment() {
    let state = tempdir().unwrap();
    let (writers, each) = (8, 900);
    let (mut follower, mut seen) = (Reader::new(state.path(), None), Vec::new());
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..writers).map(|writer| {
            let recorder = Recorder::new(state.path());
            scope.spawn(move || {
                for first in (writer * each..(writer + 1) * each).step_by(30) {
                    write(&recorder, "a", (first..first + 30).map(|number| call("t", number)));
                }
            })
        }));
        while threads.iter().any(|thread| !thread.is_finished()) {
            seen.extend(activities(&mut follower));
        }
    });
    seen.extend(activities(&mut follower));
    assert_eq!(files(state.path()).len(), 2);
    seen.sort_by_key(
        |it| if let Activity::Call { duration_ms, .. } = it { *duration_ms } else { 0 },
    );
    assert!(seen == Vec::from_iter((0..writers * each).map(|number| call("t", number))));
}

#[test]
fn a_noisy_server_pushes_out_only_its_own_records() {
    let state = tempdir().unwrap();
    let (recorder, tool) = (Recorder::new(state.path()), "x".repeat(1 << 20));
    write(&recorder, "quiet", [Activity::Started]);
    write(&recorder, "noisy", (0..1_000).map(|number| call(&tool, number)));
    assert!(size(state.path()) < 3 * MAX_SEGMENT_BYTES, "{}", size(state.path()));
    let kept = activities(&mut Reader::new(state.path(), None));
    assert_eq!(kept[0], Activity::Started);
    assert_eq!(kept.last(), Some(&call(&format!("{}...", &tool[..5000]), 999)));
}

#[test]
fn beyond_the_total_the_segments_written_longest_ago_go() {
    let state = tempdir().unwrap();
    let recorder = Recorder::new(state.path());
    write(&recorder, "first", [Activity::Started]);
    let old = |number| state.path().join(format!("history/v1/old-{number}.1.jsonl"));
    for number in 0..MAX_TOTAL_BYTES / MAX_SEGMENT_BYTES {
        let file = File::create(old(number)).unwrap();
        file.set_len(MAX_SEGMENT_BYTES).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(number)).unwrap();
    }
    assert!(size(state.path()) > MAX_TOTAL_BYTES);
    write(&recorder, "second", [Activity::Started]);
    assert!(size(state.path()) <= MAX_TOTAL_BYTES);
    assert!(!old(0).exists() && old(1).exists());
    assert_eq!(activities(&mut Reader::new(state.path(), Some("first"))), [Activity::Started]);
}

#[test]
fn what_could_not_be_written_is_counted_once_it_can() {
    let state = tempdir().unwrap();
    let (recorder, obstacle) = (Recorder::new(state.path()), state.path().join("history"));
    fs::write(&obstacle, "").unwrap();
    write(&recorder, "a", [call("t", 0), call("t", 1)]);
    write(&recorder, "a", [call("t", 2)]);
    fs::remove_file(obstacle).unwrap();
    write(&recorder, "a", [call("t", 3)]);
    let kept = activities(&mut Reader::new(state.path(), None));
    assert_eq!(kept, [Activity::Lost { count: 3 }, call("t", 3)]);
}

#[test]
fn a_link_in_place_of_a_segment_is_not_followed() {
    let state = tempdir().unwrap();
    let (recorder, other) = (Recorder::new(state.path()), state.path().join("other"));
    write(&recorder, "a", [Activity::Started]);
    let segment = files(state.path()).remove(0);
    fs::rename(&segment, &other).unwrap();
    std::os::unix::fs::symlink(&other, segment).unwrap();
    let before = fs::read(&other).unwrap();
    write(&recorder, "a", [Activity::Started]);
    assert_eq!(fs::read(&other).unwrap(), before);
    assert_eq!(activities(&mut Reader::new(state.path(), None)), []);
}

#[test]
fn a_summary_has_each_recent_denial_that_is_not_lifted() {
    let denied = |origin: &str, days: u64, what: &str, flag: &str| Record {
        time: SystemTime::now() - Duration::from_hours(24 * days),
        server: "a".into(),
        origin: Some(origin.into()),
        directory: None,
        caller: None,
        activity: Activity::Denied {
            kind: "path".into(),
            what: what.into(),
            flag: Some(flag.into()),
        },
    };
    let records = [
        denied("/one", 8, "old", "--ro /old"),
        denied("/one", 5, "twice", "--ro /twice"),
        denied("/one", 4, "half lifted", "--ro '/a b' --ro /c"),
        denied("/one", 3, "twice", "--ro /twice"),
        denied("/one", 2, "lifted", "--ro '/a b'"),
        denied("/other", 1, "twice", "--ro /twice"),
    ];
    let counts = distinct_denials(&records).into_iter().map(|(_, count)| count);
    assert_eq!(Vec::from_iter(counts), [1, 1, 2, 1, 1]);
    let summary =
        ByServer::new(&records).summary("a", "/one".as_ref(), |_| true, &["--ro /a b".into()]);
    assert_eq!(summary.last_run, Some(records[4].time));
    assert_eq!(summary.denials, [&records[2], &records[3]]);
}
