//! The AppArmor profile that lets this program make user namespaces.

use std::path::Path;

const PROFILE: &str = include_str!("../../apparmor/mecha-run");

/// Where the shipped profile expects the program.
const DEFAULT_PATHS: &str = "/usr/{,local/}bin/mecha-run";

/// The shipped profile, for the program at `path`. A host that restricts user namespaces has
/// parser 4, so it gets the form that works under every setting.
pub(super) fn profile(path: Option<&Path>) -> String {
    let profile = PROFILE.replace("abi/3.0", "abi/4.0").replace("{\n", "{\n  userns,\n\n");
    let Some(path) = path else { return profile };
    let mut pattern = String::new();
    for c in path.to_string_lossy().chars() {
        // Taken as a pattern, the path would give the right to other programs too.
        pattern.extend(r#"\"*?[]{}^@,"#.contains(c).then_some('\\'));
        pattern.push(c);
    }
    profile.replace(DEFAULT_PATHS, &format!("\"{pattern}\""))
}

#[cfg(test)]
#[test]
fn the_profile_names_this_program_alone() {
    let profile = profile(Some("/opt/my {*}/mecha-run".as_ref()));
    assert!(profile.contains(r#"profile mecha-run "/opt/my \{\*\}/mecha-run" flags"#), "{profile}");
}
