//! The machine, for the line that goes with every figure.

/// The processor, the memory, the kernel and who is measuring.
pub(super) fn describe() -> String {
    let processor = field("/proc/cpuinfo", "model name").unwrap_or("an unnamed processor".into());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let kib = field("/proc/meminfo", "MemTotal").and_then(|kb| kb.split(' ').next()?.parse().ok());
    let memory = kib.map_or(String::new(), |kib: f64| format!(", {:.0} GiB", kib / 1_048_576.0));
    let kernel = rustix::system::uname();
    let [system, release, machine] =
        [kernel.sysname(), kernel.release(), kernel.machine()].map(|text| text.to_string_lossy());
    let user = if rustix::process::geteuid().is_root() { "root" } else { "an ordinary user" };
    format!("{processor}, {cores} cores{memory}; {system} {release} on {machine}; run as {user}")
}

/// A value in a file of `NAME: VALUE` lines.
pub(super) fn field(file: &str, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}
