//! A command that changes files, and what must hold after a fault has cut it short.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use mecha_harness::wait::{self, PATIENCE};
use mecha_tests::{Ran, Scene};

use crate::files::{self, Files};
use crate::{full_disk, kill};

pub(crate) struct Job<'a> {
    pub(crate) scene: &'a Scene,
    pub(crate) command: Command,
    /// Its standard input.
    pub(crate) input: &'a str,
    /// It runs a package manager, so there is time for a few faults only.
    pub(crate) is_slow: bool,
    /// Some of what it writes is a cache, without which it succeeds too.
    pub(crate) has_cache: bool,
    /// A directory whose files it writes twice, so that they have a third form, which is whole too.
    pub(crate) written_twice: Option<&'a str>,
    /// Puts back what is not in a file, before each fault.
    pub(crate) rewind: &'a dyn Fn(),
    /// Further checks, between a kill and the next run.
    pub(crate) after_kill: &'a dyn Fn(),
    /// The same, for a full disk.
    pub(crate) after_full_disk: &'a dyn Fn(),
}

impl<'a> Job<'a> {
    pub(crate) fn new(scene: &'a Scene, command: Command) -> Self {
        Self {
            scene,
            command,
            input: "",
            is_slow: false,
            has_cache: false,
            written_twice: None,
            rewind: &|| {},
            after_kill: &|| {},
            after_full_disk: &|| {},
        }
    }

    /// Tries it under both kinds of fault, each time from the scene as it is now.
    pub(crate) fn survives_faults(self) {
        let subject = Subject::of(self);
        kill::at_random_times(&subject);
        kill::at_system_calls(&subject);
        full_disk::with_ever_more_room(&subject);
    }
}

/// A job, and what it does when nothing disturbs it.
pub(crate) struct Subject<'a> {
    pub(crate) job: Job<'a>,
    pub(crate) duration: Duration,
    pub(crate) old: Files,
    /// From two runs, to tell which files differ from one to the next.
    new: [Files; 2],
    /// Its processes have this as their limit on file locks, which the kernel ignores. Unlike a
    /// variable or a process group, that reaches into every sandbox.
    mark: u64,
}

impl<'a> Subject<'a> {
    fn of(job: Job<'a>) -> Self {
        // Not from 0, since real limits are round numbers.
        static JOBS: AtomicU64 = AtomicU64::new(1_001);
        let mark = (u64::from(std::process::id()) << 16) + JOBS.fetch_add(1, Ordering::Relaxed);
        let scene = job.scene;
        fs::create_dir(scene.home.join("tmp")).unwrap();
        files::copy(scene, &scene.root, &scene.root.join("old"));
        let [old, first, second] = [(); 3].map(|()| Files::of(scene));
        let mut this = Self { job, duration: Duration::MAX, old, new: [first, second], mark };
        for run in 0..2 {
            this.rewind();
            let began = Instant::now();
            this.run(&[]).ok();
            this.duration = this.duration.min(began.elapsed());
            this.new[run] = Files::of(scene);
        }
        assert!(this.old != this.new[0], "the job changes nothing");
        this
    }

    pub(crate) fn rewind(&self) {
        let scene = self.job.scene;
        files::copy(scene, &scene.root.join("old"), &scene.root);
        (self.job.rewind)();
    }

    /// Starts it behind the words of `wrapper`. Its input stays open.
    pub(crate) fn start(&self, wrapper: &[&str]) -> Child {
        let Job { scene, command: own, input, .. } = &self.job;
        let mut command = scene.command("prlimit");
        command.arg(format!("--locks={}", self.mark)).args(wrapper);
        command.arg(own.get_program()).args(own.get_args()).env("TMPDIR", scene.home.join("tmp"));
        // It is only appended to, so no run leaves the same. It has tests of its own.
        command.env("MECHA_NO_HISTORY", "1");
        command.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn().unwrap();
        let _may_have_ended = child.stdin.as_ref().unwrap().write_all(input.as_bytes());
        child
    }

    pub(crate) fn run(&self, wrapper: &[&str]) -> Ran {
        let ended = self.start(wrapper).wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: ended.status.code(), out: text(&ended.stdout), err: text(&ended.stderr) }
    }

    /// The command lines of its living processes.
    pub(crate) fn processes(&self) -> Vec<String> {
        let marked = |entry: fs::DirEntry| {
            let read = |name| fs::read_to_string(entry.path().join(name)).ok();
            let is_marked = read("limits")?.contains(&format!(" {} ", self.mark));
            (is_marked && !read("status")?.contains("(zombie)")).then(|| read("cmdline"))?
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(marked).collect()
    }

    /// No process is left, and every file is the old one or the new one.
    pub(crate) fn is_sound(&self) -> Files {
        let ended = wait::poll(PATIENCE, || self.processes().is_empty().then_some(()));
        assert!(ended.is_some(), "processes are left: {:?}", self.processes());
        let now = Files::of(self.job.scene);
        for path in self.old.0.keys().chain(self.new[0].0.keys()) {
            let [now, old, new, again] =
                [&now, &self.old, &self.new[0], &self.new[1]].map(|files| files.0.get(path));
            let varies =
                new != again || self.job.written_twice.is_some_and(|it| path.starts_with(it));
            let is_new = match now {
                Some(Some(bytes)) if varies && path.extension() == Some("json".as_ref()) => {
                    serde_json::from_slice::<serde_json::Value>(bytes).is_ok()
                }
                _ => now == new,
            };
            assert!(now == old || is_new, "{path:?} is neither the old one nor the new one");
        }
        now
    }

    /// Whether these are the files that an undisturbed run leaves, but for random names and content.
    pub(crate) fn is_done(&self, files: &Files) -> bool {
        let [new, again] = &self.new;
        let mut settled = new.0.iter().filter(|(path, it)| again.0.get(*path) == Some(it));
        files != &self.old
            && files.0.len() == new.0.len()
            && settled.all(|(path, content)| files.0.get(path) == Some(content))
    }

    /// The next run works, and nothing of the fault is left after it.
    pub(crate) fn recovers(&self) {
        self.run(&[]).ok();
        let (now, new) = (self.is_sound(), &self.new[0]);
        assert!(self.is_done(&now), "more: {:#?}, less: {:#?}", now.beyond(new), new.beyond(&now));
    }
}
