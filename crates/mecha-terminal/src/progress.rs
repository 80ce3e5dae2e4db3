//! One line on a terminal that says what is taking long. It appears after a second.

use std::io::{self, IsTerminal};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use mecha_env::inert_line;

use crate::stderr;

const DELAY: Duration = Duration::from_secs(1);
const REDRAW_INTERVAL: Duration = Duration::from_millis(125);
const ERASE_LINE: &str = "\r\x1b[K";
/// A line that wraps cannot be erased, so the terminal cuts a long one short.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

static LINE: Mutex<Line> = Mutex::new(Line {
    step: String::new(),
    detail: String::new(),
    since: None,
    pauses: 0,
    is_shown: false,
});

/// Whether progress is shown. The first step starts the thread that draws it.
static HAS_THREAD: LazyLock<bool> = LazyLock::new(|| {
    io::stderr().is_terminal()
        && !crate::json_log::is_on()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
        && std::thread::Builder::new().name("progress".into()).spawn(draw).is_ok()
});

struct Line {
    step: String,
    detail: String,
    /// Since when there has been a step or a detail.
    since: Option<Instant>,
    pauses: usize,
    is_shown: bool,
}

/// A step that may take long, such as "starting notes". It ends when this is dropped, which must
/// be before a question is asked.
#[must_use]
pub struct Step {
    outer: String,
}

/// Begins a [`Step`].
pub fn step(doing: &str) -> Step {
    let mut outer = inert_line(doing);
    change(|line| std::mem::swap(&mut line.step, &mut outer));
    Step { outer }
}

impl Drop for Step {
    fn drop(&mut self) {
        change(|line| line.step = std::mem::take(&mut self.outer));
    }
}

/// Says how far the work is, until the next detail. An empty one ends them.
pub fn detail(state: &str) {
    change(|line| line.detail = inert_line(state));
}

/// Keeps the line off the terminal while other output is written.
#[must_use]
pub struct Pause(());

/// Begins a [`Pause`].
pub fn pause() -> Pause {
    let mut line = line();
    line.pauses += 1;
    line.erase();
    Pause(())
}

impl Drop for Pause {
    fn drop(&mut self) {
        line().pauses -= 1;
    }
}

fn change(edit: impl FnOnce(&mut Line)) {
    if !*HAS_THREAD {
        return;
    }
    let mut line = line();
    edit(&mut line);
    if line.step.is_empty() && line.detail.is_empty() {
        line.since = None;
        line.erase();
    } else {
        line.since.get_or_insert_with(Instant::now);
    }
}

impl Line {
    fn erase(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            stderr::write(ERASE_LINE.to_owned());
        }
    }
}

fn draw() {
    for spinner in ['-', '\\', '|', '/'].into_iter().cycle() {
        std::thread::sleep(REDRAW_INTERVAL);
        // A terminal that is stopped would get every frame later.
        let is_read = stderr::flush(Duration::ZERO);
        let mut line = line();
        let elapsed = line.since.map(|since| since.elapsed()).unwrap_or_default();
        if is_read && elapsed >= DELAY && line.pauses == 0 {
            let Line { step, detail, .. } = &*line;
            let colon = if step.is_empty() || detail.is_empty() { "" } else { ": " };
            let text = format!("{spinner} {}s {step}{colon}{detail}", elapsed.as_secs());
            stderr::write(format!("{ERASE_LINE}{WRAP_OFF}{text}{WRAP_ON}"));
            line.is_shown = true;
        }
    }
}

fn line() -> MutexGuard<'static, Line> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}
