//! The probe for a container: this program with its own loader and libraries, so that it runs in
//! any image, even an empty one.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

/// Copies `program`, which is running, into the new directory `dir`, and gives the command line for it.
pub(crate) fn stage(program: &Path, dir: &Path) -> io::Result<Vec<String>> {
    if !cfg!(target_os = "linux") {
        return Err(io::Error::other(
            "the probe is this program, which a Linux container cannot run",
        ));
    }
    fs::create_dir(dir)?;
    fs::set_permissions(dir, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    let copy = |file: &Path| {
        let copy = dir.join(file.file_name().unwrap_or_default());
        fs::copy(file, &copy).map(|_| copy.to_string_lossy().into_owned())
    };
    let maps = fs::read_to_string("/proc/self/maps")?;
    let code = maps.lines().filter(|line| line.contains(" r-xp "));
    let libraries: BTreeSet<&Path> = code
        .filter_map(|line| Some(line[line.find('/')?..].as_ref()))
        .filter(|file| *file != program)
        .collect();
    let is_loader = |file: &&Path| {
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"))
    };
    let (loader, libraries): (Vec<_>, Vec<_>) = libraries.into_iter().partition(is_loader);
    let mut words = Vec::new();
    if let Some(loader) = loader.first() {
        let libraries = libraries.into_iter().map(copy).collect::<io::Result<Vec<_>>>()?;
        words.extend([copy(loader)?, "--preload".into(), libraries.join(":")]);
    }
    words.push(copy(program)?);
    Ok(words)
}
