//! Every server in the user's clients and `mecha.toml` files, and finding one by its name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mecha::{discover, trust};
use mecha_config::{Backend, ClientFile, Dialect, Entry, Loader, RawEntry, RawServer};

use super::{Flag, sandbox_table};
use crate::disk::served;
use crate::text::Document;
use crate::{AdoptError, Config, Skip, proposal};

/// The servers that a user has. Reading it starts nothing.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Inventory {
    /// File by file, in each file's order.
    pub servers: Vec<Server>,
    /// The files that could not be read.
    pub errors: Vec<AdoptError>,
}

/// One server of one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Server {
    /// Its name in that file.
    pub name: String,
    /// The file, in its real directory.
    pub file: PathBuf,
    /// The `origin` that it runs with. That is `file`, except in a plugin that has several versions.
    pub origin: PathBuf,
    /// Whose file it is.
    pub dialect: Dialect,
    /// The project that it is for, unless it is for all of the user's.
    pub project: Option<PathBuf>,
    /// Whether it runs confined.
    pub protection: Protection,
    /// Its flags as they are written, or in `mecha.toml`, those that say the same.
    pub grants: Vec<Flag>,
    /// If its file has several entries of its name, the projects that those are for.
    namesakes: Vec<PathBuf>,
    /// It only starts `mecha-run serve` for the servers of another file.
    is_gateway: bool,
    /// The file as its client names it, which tells whose it is.
    pub(super) opened: PathBuf,
    /// The keys that lead to its entry in a client's file.
    pub(super) keys: Vec<String>,
}

/// Whether a server runs confined.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protection {
    /// It does.
    Protected,
    /// It runs on this machine without mecha's sandbox, for this reason.
    Unprotected(String),
    /// It runs on another machine.
    Remote,
    /// It is switched off.
    Disabled,
    /// It does not start, for this reason.
    Broken(String),
}

impl Protection {
    /// `protected`, `unprotected`, `remote`, `disabled` or `broken`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Protected => "protected",
            Self::Unprotected(_) => "unprotected",
            Self::Remote => "remote",
            Self::Disabled => "disabled",
            Self::Broken(_) => "broken",
        }
    }

    /// Why it is unprotected or broken. A line of help may follow.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Unprotected(why) | Self::Broken(why) => Some(why),
            _ => None,
        }
    }
}

impl Inventory {
    /// The servers of the user's own files, of the project in `here`, and of every other file that
    /// `protect` has rewritten or `serve` has served.
    pub fn read(loader: &Loader, here: &Path) -> Self {
        let (mut inventory, mut seen) = (Self::default(), BTreeSet::new());
        for (path, dialect) in files(loader, here) {
            if path.canonicalize().is_ok_and(|real| seen.insert(real)) {
                match servers(loader, &path, dialect, here) {
                    Ok(servers) => inventory.servers.extend(servers),
                    Err(error) => inventory.errors.push(error),
                }
            }
        }
        inventory
    }

    /// The one server called `name`. `origin` is its file, which can be any, or its project.
    ///
    /// Where the project in `here` has such a server, those of other projects do not count.
    pub fn find(
        loader: &Loader,
        here: &Path,
        name: &str,
        origin: Option<&Path>,
    ) -> Result<Server, AdoptError> {
        let origin = origin.map(|origin| here.join(origin));
        let all = match &origin {
            Some(dir) if dir.is_dir() => {
                let dir = dir.canonicalize().unwrap_or_else(|_| dir.clone());
                let mut all = Self::read(loader, &dir);
                all.servers.retain(|it| it.project.as_ref() == Some(&dir) || it.origin == dir);
                all
            }
            Some(file) => {
                let is_it = |known: &Path| known.canonicalize().ok() == file.canonicalize().ok();
                let known = files(loader, here).into_iter().find(|(known, _)| is_it(known));
                let (path, dialect) = known.unwrap_or((file.clone(), None));
                Self { servers: servers(loader, &path, dialect, here)?, errors: Vec::new() }
            }
            None => Self::read(loader, here),
        };
        let mut found = Vec::from_iter(all.servers.iter().filter(|server| server.name == name));
        if found.iter().any(|server| !server.is_gateway) {
            found.retain(|server| !server.is_gateway);
        }
        let is_here = |it: &&Server| it.project.as_ref().is_some_and(|dir| here.starts_with(dir));
        if found.iter().any(is_here) {
            found.retain(|server| is_here(server) || server.project.is_none());
        }
        // In these two, the project's entry replaces the user's.
        let is_replaced = |own: &Server, other: &Server| match own.dialect {
            Dialect::Mecha => trust::read(loader, &other.file).is_ok(),
            _ => own.file == other.file,
        };
        let nearby = Vec::from_iter(found.iter().copied().filter(is_here));
        found.retain(|own| {
            let replaces =
                |other: &&Server| other.dialect == own.dialect && is_replaced(own, other);
            own.project.is_some() || !nearby.iter().any(replaces)
        });
        if origin.is_some_and(|it| !it.is_dir()) && found.iter().any(|it| it.project.is_none()) {
            found.retain(|server| server.project.is_none());
        }
        match found[..] {
            [one] => Ok(one.clone()),
            [] => Err(AdoptError::NoSuchServer {
                name: name.to_owned(),
                known: all.servers.iter().map(|server| server.name.clone()).collect(),
                unread: all.errors.iter().map(|error| format!("\n note: {error}")).collect(),
            }),
            _ => Err(AdoptError::Ambiguous {
                name: name.to_owned(),
                places: found.iter().map(|server| format!("\n  {}", server.place())).collect(),
            }),
        }
    }
}

impl Server {
    /// Whether it is the entry of its name and file that a client starts in `directory`.
    pub fn runs_in(&self, directory: &Path) -> bool {
        let around = self.namesakes.iter().filter(|project| directory.starts_with(project));
        self.namesakes.is_empty()
            || around.max_by_key(|project| project.as_os_str().len()) == self.project.as_ref()
    }

    /// Its file and client, and the project where the file does not tell that.
    pub fn place(&self) -> String {
        let project = self.project.as_ref().filter(|project| !self.file.starts_with(project));
        let project = project.map(|it| format!(", for {}", it.display())).unwrap_or_default();
        mecha_env::inert_line(&format!("{} ({}{project})", self.file.display(), self.dialect))
    }
}

fn files(loader: &Loader, here: &Path) -> Vec<(PathBuf, Option<Dialect>)> {
    let own = loader.user_file().into_iter().chain(discover::project_file(loader, here));
    let clients = ClientFile::find(loader, here).into_iter().map(|file| (file.path, file.dialect));
    let state = mecha_config::dirs(loader).state;
    let rewritten = state.iter().flat_map(|state| Config::rewritten(state));
    let known = own.map(|path| (path, Dialect::Mecha)).chain(clients).chain(rewritten);
    let served = state.iter().flat_map(|state| served::files(state)).map(|path| (path, None));
    known.map(|(path, dialect)| (path, Some(dialect))).chain(served).collect()
}

fn servers(
    loader: &Loader,
    path: &Path,
    dialect: Option<Dialect>,
    here: &Path,
) -> Result<Vec<Server>, AdoptError> {
    let loader = dialect.into_iter().fold(loader.clone(), Loader::dialect).working_directory(here);
    let config = Config::read(&loader, path, here)?;
    if config.dialect() != Dialect::Mecha {
        let statuses = config.statuses();
        return Ok(statuses
            .filter_map(|(_, entry, skip)| of_entry(&config, entry, skip))
            .collect());
    }
    let document = Document::parse(config.snapshot.config());
    let entries = loader.parse(&config.snapshot)?.entries;
    Ok(entries.iter().map(|entry| of_table(&config, document.as_ref(), entry)).collect())
}

fn of_entry(config: &Config, entry: &RawEntry, skip: Option<Skip>) -> Option<Server> {
    let protection = match skip {
        Some(Skip::Override) => return None,
        Some(Skip::Protected(_)) => Protection::Protected,
        Some(Skip::Remote) => Protection::Remote,
        Some(Skip::Disabled) => Protection::Disabled,
        Some(gone @ Skip::LauncherGone(_)) => Protection::Broken(gone.to_string()),
        Some(Skip::Unprotected(why)) => Protection::Unprotected(why),
        Some(left) => Protection::Unprotected(left.to_string().replacen("left: ", "", 1)),
        None => Protection::Unprotected("`mecha-run protect` has not rewritten it".to_owned()),
    };
    let flags = match &entry.server {
        Ok(RawServer::Local(local)) => {
            let words = [&local.command].into_iter().chain(&local.args).map(String::as_str);
            Flag::all_in(&Vec::from_iter(words))
        }
        _ => None,
    };
    let is_gateway = flags.is_none() && protection == Protection::Protected;
    let flags = flags.into_iter().flatten().map(|(flag, _)| flag);
    let named = config.outline.entries.iter().filter(|other| other.name == entry.name);
    let is_shared = named.clone().count() > 1;
    Some(Server {
        name: entry.name.clone(),
        file: config.path().to_owned(),
        origin: proposal::origin(config).to_owned(),
        dialect: config.dialect(),
        project: entry.project.clone().or_else(|| config.project.clone()),
        protection,
        grants: flags.filter(Flag::is_policy).collect(),
        namesakes: named.filter(|_| is_shared).filter_map(|it| it.project.clone()).collect(),
        is_gateway,
        opened: config.opened.clone(),
        keys: entry.key_path.clone(),
    })
}

fn of_table(config: &Config, document: Option<&Document>, entry: &Entry) -> Server {
    let protection = match &entry.definition {
        _ if !entry.enabled => Protection::Disabled,
        Err(error) => Protection::Broken(error.to_string()),
        Ok(definition) if definition.server.remote.is_some() => Protection::Remote,
        Ok(definition) if definition.sandbox.kind == Backend::None => {
            Protection::Unprotected("its backend is `none`".to_owned())
        }
        Ok(_) => Protection::Protected,
    };
    let document = document.filter(|_| protection != Protection::Remote);
    let settings = document.into_iter().flat_map(|it| sandbox_table::settings(it, &entry.name));
    let users = config.loader.user_file().and_then(|file| mecha_config::origin(&file).ok());
    let project = config.path().parent().filter(|_| users.as_deref() != Some(config.path()));
    Server {
        name: entry.name.clone(),
        file: config.path().to_owned(),
        origin: config.path().to_owned(),
        dialect: Dialect::Mecha,
        project: project.map(Path::to_owned),
        protection,
        grants: settings.map(|setting| setting.flag).collect(),
        namesakes: Vec::new(),
        is_gateway: false,
        opened: config.opened.clone(),
        keys: Vec::new(),
    }
}
