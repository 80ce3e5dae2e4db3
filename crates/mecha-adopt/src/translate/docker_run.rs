//! Reading a `docker run` line.

use mecha_config::{User, parse_count, parse_cpus, parse_size};
use mecha_env::inert_line;

use crate::catalogue::file_name;

/// Flags without a value that ask for nothing, or for what every container here has.
const SWITCHES: [&str; 10] = [
    "-i",
    "--interactive",
    "-t",
    "--tty",
    "-q",
    "--quiet",
    "--rm",
    "--init",
    "--read-only",
    "--no-healthcheck",
];
/// The same with a value.
const IGNORED: [&str; 10] = [
    "-a",
    "--attach",
    "-l",
    "--label",
    "--name",
    "--pull",
    "--cap-drop",
    "--log-driver",
    "--log-opt",
    "--stop-timeout",
];
/// Docker's names for the host, which a container here does not have.
const HOST_NAMES: [&str; 2] = ["host.docker.internal", "gateway.docker.internal"];

/// A name, and a value unless that is the caller's.
pub(crate) type Variable = (String, Option<String>);

#[derive(Default)]
pub(crate) struct DockerRun {
    pub(crate) image: String,
    /// Empty for the image's own.
    pub(crate) entrypoint: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<Variable>,
    pub(crate) env_files: Vec<String>,
    pub(crate) mounts: Vec<Bind>,
    pub(crate) workdir: Option<String>,
    pub(crate) user: Option<User>,
    pub(crate) host_network: bool,
    pub(crate) no_network: bool,
    pub(crate) memory: Option<u64>,
    pub(crate) cpus: Option<f64>,
    pub(crate) pids: Option<u32>,
}

pub(crate) struct Bind {
    pub(crate) source: String,
    pub(crate) target: String,
    pub(crate) read_only: bool,
}

impl DockerRun {
    /// `None` if it is no such line. An error names a flag, and never its value.
    pub(crate) fn parse(words: &[&str]) -> Option<Result<Self, String>> {
        let ([program, "run", rest @ ..] | [program, "container", "run", rest @ ..]) = words else {
            return None;
        };
        let is_docker =
            *program == "docker" || program.starts_with('/') && file_name(program) == "docker";
        is_docker.then(|| Self::read(rest))
    }

    fn read(words: &[&str]) -> Result<Self, String> {
        words.iter().try_for_each(|word| refuse_host_name(word))?;
        let (mut this, mut words) = (Self::default(), words.iter().copied());
        let image = loop {
            let word = words.next().ok_or("its `docker run` line names no image")?;
            if !word.starts_with('-') {
                break word;
            }
            let Some((flag, value)) = split(word) else { continue };
            let value = value.or_else(|| words.next()).unwrap_or_default();
            this.take(&flag, value).map_err(|why| {
                format!("`docker run {}` cannot be translated: {why}", inert_line(&flag))
            })?;
        };
        Ok(Self { image: image.into(), args: words.map(str::to_owned).collect(), ..this })
    }

    fn take(&mut self, flag: &str, value: &str) -> Result<(), &'static str> {
        const NUMBER: &str = "its value is not a positive amount";
        match (flag, value) {
            _ if IGNORED.contains(&flag) => {}
            ("-e" | "--env", _) => self.env.push(variable(value)),
            ("--env-file", _) => self.env_files.push(value.into()),
            ("-v" | "--volume", _) => self.mounts.push(volume(value)?),
            ("--mount", _) => self.mounts.push(mount(value)?),
            ("--entrypoint", _) if !value.is_empty() => self.entrypoint = value.into(),
            ("-w" | "--workdir", _) if value.starts_with('/') => self.workdir = Some(value.into()),
            ("-u" | "--user", _) => {
                self.user = Some(value.parse().or(Err("it takes UID:GID here"))?)
            }
            ("--network" | "--net", "host") => self.host_network = true,
            ("--network" | "--net", "none") => self.no_network = true,
            ("--network" | "--net", "bridge" | "default") => {}
            ("--network" | "--net", _) => return Err("mecha joins no network of the engine's"),
            ("-m" | "--memory", _) => self.memory = Some(parse_size(value).or(Err(NUMBER))?),
            ("--cpus", _) => self.cpus = Some(parse_cpus(value).or(Err(NUMBER))?),
            ("--pids-limit", _) => self.pids = Some(parse_count(value).or(Err(NUMBER))?),
            ("--security-opt", _) if value.starts_with("no-new-privileges") => {}
            ("--tmpfs", _) if value.split(':').next() == Some("/tmp") => {}
            ("--platform", "linux/amd64") if cfg!(target_arch = "x86_64") => {}
            ("--platform", "linux/arm64") if cfg!(target_arch = "aarch64") => {}
            _ => return Err("the Docker backend has nothing like it"),
        }
        Ok(())
    }
}

pub(crate) fn refuse_host_name(text: &str) -> Result<(), String> {
    let Some(name) = HOST_NAMES.iter().find(|name| text.contains(**name)) else { return Ok(()) };
    Err(format!(
        "it reaches this machine as {name}, which mecha's containers cannot\n \
         help: write localhost in its place, and add `--network host` to the line"
    ))
}

/// A word's flag, and its value if that is in the same word. `None` if it has only switches.
fn split(word: &str) -> Option<(String, Option<&str>)> {
    if word.starts_with("--") {
        let (flag, value) = word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b)));
        return (!SWITCHES.contains(&flag)).then(|| (flag.to_owned(), value));
    }
    // Short flags can share a word, as in `-ie NAME`.
    let mut flags = word.char_indices().skip(1).map(|(at, letter)| (at, format!("-{letter}")));
    let (at, flag) = flags.find(|(_, flag)| !SWITCHES.contains(&flag.as_str()))?;
    let rest = &word[at + flag.len() - 1..];
    Some((flag, Some(rest.strip_prefix('=').unwrap_or(rest)).filter(|_| !rest.is_empty())))
}

fn variable(text: &str) -> Variable {
    text.split_once('=').map_or((text.into(), None), |(name, it)| (name.into(), Some(it.into())))
}

/// Docker takes each value as it stands, quotes and all.
pub(crate) fn env_file(text: &str) -> Vec<Variable> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_start);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(variable).collect()
}

const VOLUME: &str = "only the engine can reach a volume; mount a directory in its place";
const OPTION: &str = "it has an option that mecha's mounts do not";

/// `SOURCE:TARGET[:OPTIONS]`.
fn volume(text: &str) -> Result<Bind, &'static str> {
    // A client's variable that is left in it, such as `${env:DIR}`, has a colon of its own.
    let start = text.rfind('}').filter(|end| text[*end..].contains(":/")).unwrap_or(0);
    let (source, rest) = text.split_at(start + text[start..].find(':').ok_or(VOLUME)?);
    let (target, options) = rest[1..].split_once(':').unwrap_or((&rest[1..], "rw"));
    let known = ["ro", "rw", "cached", "delegated", "consistent", "z", "Z"];
    options.split(',').all(|option| known.contains(&option)).then_some(()).ok_or(OPTION)?;
    bind(source, target, options.split(',').any(|option| option == "ro"))
}

/// `type=bind,src=SOURCE,dst=TARGET[,ro]`.
fn mount(text: &str) -> Result<Bind, &'static str> {
    let (mut kind, mut source, mut target, mut read_only) = ("volume", "", "", false);
    for field in text.split(',') {
        match field.split_once('=').unwrap_or((field, "true")) {
            ("type", value) => kind = value,
            ("source" | "src", value) => source = value,
            ("target" | "destination" | "dst", value) => target = value,
            ("readonly" | "ro", value) => read_only = !matches!(value, "false" | "0"),
            ("consistency", _) => {}
            _ => return Err(OPTION),
        }
    }
    match kind {
        "bind" => bind(source, target, read_only),
        "volume" => Err(VOLUME),
        _ => Err(OPTION),
    }
}

fn bind(source: &str, target: &str, read_only: bool) -> Result<Bind, &'static str> {
    if !source.starts_with(['/', '.', '~', '$', '{']) {
        return Err(VOLUME);
    } else if !target.starts_with(['/', '$', '{']) || target.split('/').any(|part| part == "..") {
        return Err("its target is not a plain, absolute path");
    }
    Ok(Bind { source: source.into(), target: target.into(), read_only })
}
