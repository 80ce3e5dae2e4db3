//! Parses the arguments of `uv run`.

/// Flags without a value that affect only locking, syncing or uv's own output.
const SWITCHES: &str = "--all-extras --all-groups --all-packages --compile --compile-bytecode \
    --dev --editable --exact --force-reinstall --frozen --inexact --locked --managed-python \
    --native-tls --no-active --no-binary --no-build --no-build-isolation --no-cache -n \
    --no-cache-dir --no-config --no-default-groups --no-dev --no-editable --no-index \
    --no-managed-python --no-progress --no-python-downloads --no-sources --no-sync --offline \
    --only-dev --pre --preview --quiet -q --refresh --reinstall --system-certs --upgrade -U \
    --verbose -v";

/// The same with a value.
const VALUED: &str = "--allow-insecure-host --cache-dir --color --config-file --config-setting -C \
    --config-settings --config-settings-package --default-index --exclude-newer \
    --exclude-newer-package --extra --extra-index-url --find-links -f --fork-strategy --group \
    --index --index-strategy --index-url -i --keyring-provider --link-mode --no-binary-package \
    --no-build-isolation-package --no-build-package --no-editable-package --no-extra --no-group \
    --no-sources-package --only-group --package --prerelease --prerelease-package \
    --preview-features --python-platform --python-preference --refresh-package \
    --reinstall-package --resolution --tls-ca-store --trusted-host --upgrade-group --upgrade-package -P";

/// What a `uv run` line says.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Line {
    pub(crate) directory: Option<String>,
    pub(crate) project: Option<String>,
    pub(crate) python: Option<String>,
    pub(crate) env_files: Vec<String>,
    pub(crate) no_env_file: bool,
    pub(crate) no_project: bool,
    pub(crate) active: bool,
    pub(crate) module: bool,
    pub(crate) script: bool,
    /// The other flags, in their order. One without a value has an empty one.
    pub(crate) flags: Vec<(String, String)>,
    pub(crate) has_unknown_flag: bool,
    /// It asks for more than the project's environment, as `--with` does, or has an unknown flag.
    pub(crate) needs_uv: bool,
    /// What to run, and its arguments.
    pub(crate) command: Vec<String>,
}

impl Line {
    /// `args` are uv's. Its other subcommands give nothing.
    pub(crate) fn parse(args: &[String]) -> Option<Self> {
        let mut line = Self::default();
        let (subcommand, rest) = line.read_flags(args)?.split_first()?;
        line.command = line.read_flags(rest)?.to_vec();
        (subcommand == "run").then_some(line)
    }

    /// The value of each use of one of the other flags.
    pub(crate) fn values<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        self.flags.iter().filter(move |(name, _)| name == flag).map(|(_, value)| value.as_str())
    }

    pub(crate) fn has(&self, flag: &str) -> bool {
        self.values(flag).next().is_some()
    }

    /// Reads the flags at the start of `words`, and returns what follows them.
    fn read_flags<'w>(&mut self, mut words: &'w [String]) -> Option<&'w [String]> {
        while let [word, rest @ ..] = words
            && word.starts_with('-')
            && word != "-"
        {
            words = rest;
            if word == "--" {
                break;
            }
            let mut pending = Some(word.clone());
            while let Some(word) = pending.take() {
                let is_long = word.starts_with("--");
                let end =
                    if is_long { word.find('=') } else { word.char_indices().nth(2).map(|c| c.0) };
                let (flag, attached) = word.split_at(end.unwrap_or(word.len()));
                let mut attached = Some(attached).filter(|text| !text.is_empty());
                self.read_flag(flag, || match attached.take() {
                    Some(text) => Some(text.strip_prefix('=').unwrap_or(text).to_owned()),
                    None => words.split_off_first().cloned(),
                })?;
                // The rest of a cluster such as `-qm`.
                pending = attached.filter(|_| !is_long).map(|letters| format!("-{letters}"));
            }
        }
        Some(words)
    }

    fn read_flag(&mut self, flag: &str, value: impl FnOnce() -> Option<String>) -> Option<()> {
        let is_in = |list: &str| list.split(' ').any(|known| known == flag);
        match flag {
            "--directory" => self.directory = Some(value()?),
            "--project" => self.project = Some(value()?),
            "--python" | "-p" => self.python = Some(value()?),
            "--env-file" => self.env_files.push(value()?),
            "--no-env-file" => self.no_env_file = true,
            "--no-project" | "--no-workspace" => self.no_project = true,
            "--active" => self.active = true,
            "--module" | "-m" => self.module = true,
            "--script" | "-s" | "--gui-script" => self.script = true,
            "--with" | "-w" | "--with-editable" | "--with-requirements" | "--isolated" => {
                let value = if flag == "--isolated" { String::new() } else { value()? };
                self.flags.push((if flag == "-w" { "--with" } else { flag }.into(), value));
                self.needs_uv = true;
            }
            _ if is_in(VALUED) => self.flags.push((flag.into(), value()?)),
            _ if is_in(SWITCHES) => self.flags.push((flag.into(), String::new())),
            _ => (self.needs_uv, self.has_unknown_flag) = (true, true),
        }
        Some(())
    }
}
