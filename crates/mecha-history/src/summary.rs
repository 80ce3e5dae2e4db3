//! What the records say of a server, in short.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::record::{Activity, Record};

/// How long a denial is recent.
const MAX_DENIAL_AGE: Duration = Duration::from_hours(7 * 24);

/// Records by their server's name, and then by its config file.
pub struct ByServer<'a>(BTreeMap<&'a str, BTreeMap<&'a Path, Vec<&'a Record>>>);

/// What is on record of one server.
pub struct Summary<'a> {
    /// The time of its last record.
    pub last_run: Option<SystemTime>,
    /// The last of each recent denial that is not lifted yet, oldest first.
    pub denials: Vec<&'a Record>,
}

impl<'a> ByServer<'a> {
    /// Those of bare commands are left out.
    pub fn new(records: &'a [Record]) -> Self {
        let mut this = Self(BTreeMap::new());
        for (record, origin) in records.iter().filter_map(|it| Some((it, it.origin.as_deref()?))) {
            this.0.entry(&record.server).or_default().entry(origin).or_default().push(record);
        }
        this
    }

    /// For the server that now has these `grants`, each a flag without quotes. Of its file's
    /// records under that name, those count whose directory it `runs_in`.
    pub fn summary(
        &self,
        name: &str,
        origin: &Path,
        runs_in: impl Fn(&Path) -> bool,
        grants: &[String],
    ) -> Summary<'a> {
        let named = self.0.get(name).into_iter().flatten();
        let own = named.filter(|(file, _)| is_same_file(file, origin));
        let mut records = Vec::from_iter(own.flat_map(|(_, records)| records).copied());
        records.retain(|record| record.directory.as_deref().is_none_or(&runs_in));
        records.sort_by_key(|record| record.time);
        let last_run = records.last().map(|record| record.time);
        // One denial may need several flags.
        let is_granted = |flags: &str| {
            let mut flags = flags.trim_start_matches("--").split(" --");
            flags.all(|flag| grants.contains(&format!("--{}", flag.replace('\'', ""))))
        };
        records.retain(|record| match &record.activity {
            Activity::Denied { flag: Some(flag), .. } if is_granted(flag) => false,
            _ => record.time.elapsed().unwrap_or_default() < MAX_DENIAL_AGE,
        });
        let denials = distinct(records, |_| None).into_iter().map(|(record, _)| record).collect();
        Summary { last_run, denials }
    }
}

/// The last of each server's equal denials in each directory, in their order, with how many there were.
pub fn distinct_denials<'a>(
    records: impl IntoIterator<Item = &'a Record>,
) -> Vec<(&'a Record, usize)> {
    distinct(records, |record| record.directory.as_deref())
}

fn distinct<'a>(
    records: impl IntoIterator<Item = &'a Record>,
    directory: fn(&Record) -> Option<&Path>,
) -> Vec<(&'a Record, usize)> {
    let mut distinct = BTreeMap::new();
    for (place, record) in records.into_iter().enumerate() {
        if let Activity::Denied { what, .. } = &record.activity {
            let denial = (&record.server, &record.origin, directory(record), what);
            let earlier = distinct.get(&denial).map_or(0, |(_, (_, count))| *count);
            distinct.insert(denial, (place, (record, earlier + 1)));
        }
    }
    BTreeMap::from_iter(distinct.into_values()).into_values().collect()
}

/// Whether two spellings name one config file.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|one| other.canonicalize().ok() == Some(one))
}
