//! Parses the engine's `/info` reply.
//!
//! Only the fields that matter are read, so a value that a later engine adds elsewhere does no harm.

use serde_json::Value;

use crate::facts::EngineKind;

/// `swaps` says that the engine's machine has swap, or may have.
pub(super) fn kind(info: &Value, podman: bool, swaps: bool) -> EngineKind {
    let has = |option: &str| {
        let options = info["SecurityOptions"].as_array().into_iter().flatten();
        let mut names = options.filter_map(|own| own.as_str()?.split(',').next());
        names.any(|name| name.strip_prefix("name=") == Some(option))
    };
    // Older podmans say so only in a field of their own.
    let rootless = has("rootless") || info["Rootless"] == true;
    let unified = info["CgroupVersion"] == "2";
    // Without cgroup v2 a rootless engine takes limits and ignores them.
    let cgroups = !rootless || (unified && info["CgroupDriver"] != "none");
    let can = |limit: &str| cgroups && (podman || info[limit] == true);
    // An engine that cannot count swap takes a limit on memory, and leaves swap without one.
    let covers_swap = !swaps || info["SwapLimit"] == true || (podman && unified);
    let abilities = [
        ("--memory", can("MemoryLimit") && covers_swap),
        ("--cpus", can("CpuCfsQuota")),
        ("--pids", can("PidsLimit")),
        ("seccomp", has("seccomp")),
    ];
    let name = format!(
        "{}{} {}",
        if rootless { "rootless " } else { "" },
        if podman { "podman" } else { "Docker" },
        info["ServerVersion"].as_str().unwrap_or_default()
    );
    EngineKind {
        name: mecha_env::inert_line(&name),
        podman,
        rootless,
        remapped: has("userns"),
        selinux: has("selinux"),
        snap: has("apparmor")
            && info["DockerRootDir"]
                .as_str()
                .is_some_and(|dir| dir.starts_with("/var/snap/docker/")),
        unsupported: abilities
            .into_iter()
            .filter(|(_, able)| !able)
            .map(|(flag, _)| flag)
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn able() -> Value {
        json!({
            "MemoryLimit": true, "SwapLimit": true, "CpuCfsQuota": true, "PidsLimit": true,
            "CgroupVersion": "1", "SecurityOptions": ["name=seccomp,profile=builtin"],
        })
    }

    #[test]
    fn podmans_own_word_for_rootless_counts() {
        let is_rootless = |info| kind(&info, true, false).rootless;
        assert!(is_rootless(json!({ "Rootless": true })) && !is_rootless(json!({})));
    }

    #[test]
    fn limits_count_only_where_the_engine_has_cgroups() {
        let mut info = able();
        info["CpuCfsQuota"] = false.into();
        assert_eq!(kind(&info, false, false).unsupported, ["--cpus"]);
        info["SecurityOptions"] = json!(["name=rootless"]);
        assert_eq!(
            kind(&info, false, false).unsupported,
            ["--memory", "--cpus", "--pids", "seccomp"]
        );
    }

    #[test]
    fn memory_is_not_limited_where_there_is_swap_that_the_engine_cannot_count() {
        let mut info = able();
        assert!(kind(&info, false, true).unsupported.is_empty());
        info["SwapLimit"] = false.into();
        assert!(kind(&info, false, false).unsupported.is_empty());
        assert_eq!(kind(&info, false, true).unsupported, ["--memory"]);
    }
}
