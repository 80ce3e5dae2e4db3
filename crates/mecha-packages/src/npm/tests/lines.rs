use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{read, recipe};
use crate::npm::line::recognise;
use crate::npm::spec::{self, Spec};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

#[test]
fn every_runner_gives_the_same_recipe() {
    let expected = recipe("npx @s/p@1 a --b");
    assert_eq!((&*expected.name, &expected.command), ("@s/p", &None));
    assert_eq!([expected.specs.join(" "), expected.args.join(" ")], ["@s/p@1", "a --b"]);
    for start in [
        "npx -y",
        "npx --yes=true -q --",
        "npx --loglevel error --cache=/c",
        "npm exec --",
        "npm x -y --",
        "npm --yes exec --",
        "pnpm dlx",
        "pnpm --reporter silent dlx",
        "pnpx",
        "bunx",
        "bun x",
        "yarn dlx -q",
    ] {
        assert!(recipe(&format!("{start} @s/p@1 a --b")) == expected, "{start}");
    }
    assert!(recipe("npm exec @s/p@1 -y a -- --b") == expected);
}

#[test]
fn other_lines_are_not_ours() {
    for line in
        ["npm", "npm run exec", "npm -y", "pnpm exec p", "yarn start", "bun run x", "node npx"]
    {
        assert!(read(line).unwrap().is_none(), "{line}");
    }
}

#[test]
fn with_packages_the_first_operand_is_a_command() {
    for line in
        ["npx -p a@1 --package=b@2 run -p c", "pnpm --package a@1 --package b@2 dlx run -p c"]
    {
        let found = recipe(line);
        assert_eq!((&*found.name, found.command.as_deref()), ("a", Some("run")));
        assert_eq!([found.specs, found.args], [["a@1", "b@2"], ["-p", "c"]]);
    }
}

#[test]
fn options_have_one_spelling_and_order() {
    let options = recipe("npx --registry r --ignore-scripts --@s:registry=q p").options;
    assert_eq!(options, recipe("npx --@s:registry q --ignore-scripts=true --registry=r p").options);
    let shown: Vec<_> = options.iter().map(|(key, value)| format!("{key}={value}")).collect();
    assert_eq!(shown, ["@s:registry=q", "ignore-scripts=true", "registry=r"]);
}

#[test]
fn a_name_has_no_version_revision_or_credential_and_a_pin_replaces_the_version() {
    for (text, name, pinned) in [
        ("p", "p", "p@1.2.3"),
        ("p@", "p", "p@1.2.3"),
        ("@s/p@>=1 <3", "@s/p", "@s/p@1.2.3"),
        ("p@next", "p", "p@1.2.3"),
        ("alias@npm:@s/p@^1", "@s/p", "alias@npm:@s/p@1.2.3"),
        ("alias@npm:p", "p", "alias@npm:p@1.2.3"),
        ("u/r#main", "u/r", "u/r#COMMIT"),
        ("github:u/r#semver:^1::path:x", "github:u/r", "github:u/r#COMMIT::path:x"),
        ("github:k@u/r#a://b", "github:u/r", "github:k@u/r#COMMIT"),
        ("git@h.test:u/r?k=://", "h.test:u/r", "git@h.test:u/r?k=://#COMMIT"),
        ("git@h.test:u/r.git", "h.test:u/r.git", "git@h.test:u/r.git#COMMIT"),
        (
            "p@git+https://u:k@h.test/r#v",
            "git+https://h.test/r",
            "p@git+https://u:k@h.test/r#COMMIT",
        ),
        ("https://h.test/@s/p.tgz?k", "https://h.test/@s/p.tgz", "https://h.test/@s/p.tgz?k"),
    ] {
        let spec = Spec::parse(text).unwrap();
        let pin = if pinned.contains("COMMIT") { COMMIT } else { "1.2.3" };
        assert_eq!([spec.name(), spec.pinned(pin)], [name, &pinned.replace("COMMIT", COMMIT)]);
    }
}

#[test]
fn the_credentials_in_an_address_are_found() {
    assert_eq!(spec::credentials("p@git+https://me:pass@h.test/r#v"), ["pass"]);
    assert_eq!(
        spec::credentials("https://long-token@h.test/p?key=value"),
        ["long-token", "key=value"]
    );
    assert!(spec::credentials("git+ssh://long-user@h.test/r").is_empty());
}

#[test]
fn what_cannot_be_prepared_has_a_way_out_and_quotes_no_value() {
    for line in [
        "npx",
        "npx -y",
        "npx -p canary",
        "npx --registry",
        "npx -c canary",
        "npx --call=canary",
        "npx -xcanary p",
        "npx --token=canary p",
        "npx ./canary",
        "npx /canary",
        "npx ~/canary",
        "npx canary.tgz",
        "npx a/b/canary",
        "npx file:canary",
        "npx p@file:canary",
        "npx p@../canary",
        "npx git@h.test:canary@p",
        "npx git@h.test:canary@",
        "npx git+file:///canary",
        "npx -p p ./canary",
        "npx -p --canary p",
        "pnpm --package=p -- -canary -y dlx",
        "npm exec p --key canary",
        "npm exec -p canary p",
        "bunx --bun canary",
        "pnpm -c dlx canary",
    ] {
        let Err(error) = read(line) else { panic!("{line} was accepted") };
        assert!(error.help().is_some() && !error.to_string().contains("canary"), "{line}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_servers_arguments_pass_untouched(args in prop::collection::vec("(-|--|-p|-y|--registry)?\\PC{0,4}", 0..6)) {
        let line = [vec!["-y".into(), "p@1".into()], args.clone()].concat();
        let found = recognise("npx", &line).unwrap().unwrap();
        prop_assert_eq!((found.specs, found.options, found.args), (vec!["p@1".to_owned()], Vec::new(), args));
    }

    #[test]
    fn no_line_panics_or_gives_npm_a_flag_or_a_path(
        program in prop::sample::select(vec!["npx", "npm", "pnpm"]),
        words in prop::collection::vec("exec|dlx|-p|--package|(-|@|/|\\.|:|#|=|é|p|npm:|github:|https://){0,6}", 0..5),
    ) {
        for text in recognise(program, &words).into_iter().flatten().flat_map(|recipe| recipe.specs) {
            prop_assert!(!text.starts_with(['-', '.', '/']), "{}", text);
            let spec = Spec::parse(&text).unwrap();
            prop_assert_eq!(Spec::parse(&spec.pinned(COMMIT)).unwrap().name(), spec.name());
        }
    }

    #[test]
    fn a_password_is_never_in_the_name(start in "(p@)?(git\\+)?https://[a-z]{0,3}", password in "[A-Z@:%]{0,8}") {
        let found = recipe(&format!("npx {start}:SECRET{password}@h.test/r?SECRET"));
        prop_assert!(found.name.ends_with("://h.test/r"), "{}", found.name);
    }
}
