use super::*;

fn host() -> HostEnv {
    [("PATH", "/bin"), ("HOME", "/home/u"), ("TOKEN", "t0ken"), ("OTHER", "0ther")]
        .into_iter()
        .collect()
}

fn pairs(env: &ChildEnv) -> Vec<String> {
    env.expose().map(|(name, value)| format!("{name}={}", value.display())).collect()
}

#[test]
fn a_child_gets_the_base_and_what_was_named() {
    let server = McpServerConfig {
        env: [("MODE".into(), "ci".into())].into(),
        env_from: [("KEY".into(), "TOKEN".into())].into(),
        env_passthrough: vec!["ABSENT".into()],
        ..Default::default()
    };
    let env = Allowlist::new(&server).resolve(&host()).unwrap();
    assert_eq!(pairs(&env), ["HOME=/home/u", "KEY=t0ken", "MODE=ci", "PATH=/bin"]);
    assert_eq!(env.granted().collect::<Vec<_>>(), ["t0ken", "ci"]);
    assert!(env.takes_from_host());
    assert!(!format!("{env:?}").contains("t0ken"));
}

#[test]
fn only_what_is_text_is_read_as_text() {
    let values: [(&str, &[u8]); 3] = [("A", b"text"), ("B", b""), ("C", b"\xff")];
    let host: HostEnv = values.into_iter().map(|(a, b)| (a, OsStr::from_bytes(b))).collect();
    assert_eq!(["A", "B", "C", "D"].map(|name| host.text(name)), [Some("text"), None, None, None]);
    assert_eq!(host.iter().collect::<Vec<_>>(), [("A", "text"), ("B", "")]);
}

#[test]
fn each_variable_of_this_process_that_a_child_gets_comes_with_its_reason() {
    let server = McpServerConfig {
        env: [("MODE".into(), "ci".into())].into(),
        env_from: [("TOOLS".into(), "PATH".into())].into(),
        ..Default::default()
    };
    let env = Allowlist::new(&server).resolve(&HostEnv::current()).unwrap();
    assert_eq!(env.get("TOOLS"), std::env::var_os("PATH").as_deref());
    let reason = |name| env.sources().find(|(own, _)| *own == name).unwrap().1.to_string();
    assert_eq!(reason("TOOLS"), "granted from the host's PATH");
    assert_eq!(reason("MODE"), "granted as a literal");
}

#[test]
fn a_named_variable_wins_over_the_sandbox_which_wins_over_the_base() {
    let server =
        McpServerConfig { env: [("A".into(), "mine".into())].into(), ..Default::default() };
    let mut list = Allowlist::new(&server);
    list.provide("A", "ours", "a test");
    list.provide("HOME", "/private", "a test");
    list.leave_out("PATH");
    let env = list.resolve(&host()).unwrap();
    assert_eq!(pairs(&env), ["A=mine", "HOME=/private"]);
    assert!(!env.takes_from_host());
}

#[test]
fn bad_names_and_unset_sources_are_errors_that_hold_no_value() {
    let resolve = |server| Allowlist::new(&server).resolve(&host()).unwrap_err();
    let glued = McpServerConfig { env_passthrough: vec!["A=hunter2".into()], ..Default::default() };
    assert_eq!(resolve(glued), EnvError::Name("A".into()));
    let nul = McpServerConfig { env: [("A".into(), "x\0".into())].into(), ..Default::default() };
    assert_eq!(resolve(nul), EnvError::Value("A".into()));
    let unset =
        McpServerConfig { env_from: [("A".into(), "B".into())].into(), ..Default::default() };
    assert_eq!(resolve(unset), EnvError::Unset { name: "A".into(), host: "B".into() });
}
