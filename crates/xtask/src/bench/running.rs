//! A contender's process, which does not outlive its measure.

use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::Result;

const STOP_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Running(pub(super) Child);

impl Running {
    pub(super) fn spawn(command: &mut Command) -> Result<Self> {
        let child = command.spawn();
        let name = command.get_program().display();
        Ok(Self(child.map_err(|error| format!("cannot run {name}: {error}"))?))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let start = Instant::now();
        if matches!(self.0.try_wait(), Ok(None)) {
            let _gone = kill_process(Pid::from_child(&self.0), Signal::TERM);
        }
        while matches!(self.0.try_wait(), Ok(None)) {
            if start.elapsed() > STOP_TIMEOUT {
                let _gone = self.0.kill();
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
