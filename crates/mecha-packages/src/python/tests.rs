//! Lines, and the settings that a download is given.

use std::fs;

use mecha_env::HostEnv;
use mecha_sandbox::host::Caller;
use mecha_state::SandboxError;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::interpreter;
use super::line::recognise;
use super::settings::Settings;
use super::spec::Spec;
use crate::recipe::Recipe;

fn read(line: &str) -> Result<Option<Recipe>, SandboxError> {
    let words: Vec<String> = line.split(' ').map(|word| word.replace('␣', " ")).collect();
    recognise(&words[0], &words[1..])
}

fn recipe(line: &str) -> Recipe {
    read(line).unwrap().unwrap()
}

/// `name | requirements | options | command | args`
fn summary(line: &str) -> String {
    let Recipe { name, specs, options, command, args, .. } = recipe(line);
    let specs: Vec<_> = specs.iter().map(|text| Spec::parse(text).unwrap().requirement()).collect();
    let options: Vec<_> = options.iter().map(|(flag, value)| format!("{flag}={value}")).collect();
    [name, specs.join(" & "), options.join(" "), command.unwrap_or_default(), args.join(" ")]
        .join("|")
}

#[test]
fn usual_lines_are_taken_apart() {
    for (line, expected) in [
        ("uvx A_b.c --from x -q", "a-b-c|A_b.c|||--from x -q"),
        ("uvx -q --refresh --color never a@latest", "a|a|||"),
        ("uvx --with web.py a", "a|a & web.py|||"),
        ("uvx a[x,y]@1.2", "a|a[x,y]==1.2|||"),
        ("uvx -- a>=1,<2 --", "a|a>=1,<2|||--"),
        ("uv -q tool run --isolated --from=a[x]==1 b c", "a|a[x]==1||b|c"),
        ("uvx -w b,c[x,y]>=1,<2 --with d@1 a", "a|a & b & c[x,y]>=1,<2 & d==1|||"),
        ("uvx -p3.12 --prerelease allow a", "a|a|--python=3.12 --prerelease=allow||"),
        ("uvx -i https://h/s a", "a|a|--default-index=https://h/s||"),
        ("uvx --with a python@3.12 -m a", "a|a|--python=3.12|python|-m a"),
        ("uvx git+https://u:p@h/r@v1", "git+https://h/r|git+https://u:p@h/r@v1|||"),
        (
            "uvx --from a[x]␣@␣git+https://h/r@b/c#subdirectory=d e",
            "git+https://h/r#subdirectory=d|a[x] @ git+https://h/r@b/c#subdirectory=d||e|",
        ),
        ("uvx --from https://h/a.whl?t=1 a", "https://h/a.whl|https://h/a.whl?t=1||a|"),
        ("pipx run --no-cache --spec a==1 b -- c", "a|a==1|pipx=|b|c"),
        ("pipx run --pip-args=--pre␣-i␣http://h a", "a|a|pipx= --pre= --default-index=http://h||"),
    ] {
        assert_eq!(summary(line), expected, "{line}");
    }
}

#[test]
fn other_lines_are_left_alone() {
    for line in [
        "uv run a",
        "uv --directory d run a",
        "uv tool install a",
        "uv",
        "pipx install a",
        "python3 a",
    ] {
        assert!(read(line).unwrap().is_none(), "{line}");
    }
}

#[test]
fn a_form_that_cannot_be_prepared_gets_a_way_out_and_no_value_is_quoted() {
    for (line, cause) in [
        ("uvx", "no package"),
        ("uvx --from ./SECRET a", "local path"),
        ("uvx --from . a", "local path"),
        ("uvx --with SECRET.whl a", "local path"),
        ("uvx a@file:///SECRET", "local path"),
        ("uvx git+ssh://git@h/SECRET", "SSH"),
        ("uvx --with-requirements SECRET a", "--with-requirements needs your files"),
        ("uv --directory SECRET tool run a", "--directory needs your files"),
        ("uvx --token=SECRET a", "\"--token\""),
        ("uvx -tSECRET a", "\"-t\""),
        ("uvx --index SECRET a", "HTTP URL"),
        ("uvx -p .SECRET/bin/python a", "relative path"),
        ("uvx --from", "needs a value"),
        ("uvx a==${SECRET}", "requirement"),
        ("uvx python", "no package"),
        ("pipx run SECRET.py", "a script"),
        ("pipx run --pip-args=SECRET a", "more than flags"),
    ] {
        let error = read(line).err().unwrap_or_else(|| panic!("{line} was taken"));
        assert!(error.cause().contains(cause) && error.help().is_some(), "{line}: {error}");
        assert!(!error.to_string().contains("SECRET"), "{error}");
    }
}

#[test]
fn a_pin_cannot_move_a_git_source_to_another_host() {
    for text in ["git+https://h.test", "a @ git+https://u:k@h.test@v#subdirectory=s/t"] {
        assert!(Spec::parse(text).is_err(), "{text}");
    }
    let mut spec = Spec::parse("git+https://h.test/").unwrap();
    spec.set_revision("other.test");
    assert_eq!(Spec::parse(&spec.requirement()).unwrap().identity(), "git+https://h.test/");
}

#[test]
fn a_url_cannot_join_the_next_requirement_to_its_own() {
    assert!(Spec::parse("a @ https://h.test/a.whl").is_ok());
    assert!(Spec::parse("a @ https://h.test/a.whl\\").is_err());
}

#[test]
fn the_python_that_a_package_needs_is_read_from_uvs_words() {
    let words =
        "Because the current Python version (3.11.2) does not\n  satisfy Python>=3.12,<4 and a";
    assert_eq!(interpreter::needed(words).as_deref(), Some(">=3.12,<4"));
    assert_eq!(interpreter::needed("does not satisfy Python/tmp/planted"), None);
}

fn settings(line: &str, variables: &[(&str, &str)], files: &[(&str, &str)]) -> Settings {
    let home = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let home = Some(home.path().to_owned());
    let dirs = mecha_state::Dirs { config_home: home.clone(), ..Default::default() };
    let caller = Caller { dirs, home, ..Caller::default() };
    let env: HostEnv = variables.iter().copied().collect();
    Settings::merge(&recipe(line), &env, &caller, &|path| Ok(mecha_state::untrusted::text(path)))
        .unwrap()
}

fn indexes(settings: &Settings) -> Vec<String> {
    let table: toml::Table = settings.for_uv(Vec::new()).parse().unwrap();
    table["index"]
        .as_array()
        .unwrap()
        .iter()
        .map(|index| index["url"].as_str().unwrap().into())
        .collect()
}

#[test]
fn flags_count_before_variables_and_those_before_files() {
    let file = "index-url = 'http://file'\ncompile-bytecode = true\n[pip]\ntarget = '/x'\n\
                [[index]]\nname = 'my-own'\nurl = 'http://own/s'";
    let variables = [("UV_DEFAULT_INDEX", "http://variable"), ("UV_INDEX_MY_OWN_PASSWORD", "p@ss")];
    let files = [("uv/uv.toml", file), (".netrc", "machine h login u password netrcs")];
    let plain = settings("uvx a", &variables, &files);
    assert_eq!(indexes(&plain), ["http://variable", "http://:p%40ss@own/s"]);
    assert!(
        ["p@ss", "p%40ss", "netrcs"].iter().all(|word| plain.secrets.contains(&word.to_string()))
    );
    assert!(!["compile", "target"].iter().any(|key| plain.for_uv(Vec::new()).contains(key)));

    let flagged = settings("uvx -i http://flag a", &variables, &files);
    assert_eq!(indexes(&flagged)[0], "http://flag");
    let (for_uv, for_pip) = flagged.for_fetching_uv();
    assert!(!for_uv.contains("flag") && for_pip.contains("index-url = http://variable\n"));
}

#[test]
fn pips_index_is_used_for_pipx_and_where_uv_has_none() {
    let conf = "[global]\nindex-url = http://global\n[install]\nindex_url: http://pip\n\
                extra-index-url =\n  http://one\n  # http://not\n  http://two\n";
    let (files, uvs) = ([("pip/pip.conf", conf)], [("UV_INDEX_URL", "http://uv")]);
    let pips = ["http://pip", "http://one", "http://two"];
    assert_eq!(indexes(&settings("uvx a", &[], &files)), pips);
    assert_eq!(indexes(&settings("pipx run a", &uvs, &files)), pips);
    assert_eq!(indexes(&settings("uvx a", &uvs, &files)), ["http://uv"]);
}

fn to_arg() -> impl Strategy<Value = String> {
    let known = ["--from", "--with", "-p", "-i", "--", "--pip-args", "run", "tool", "python", "a"];
    prop_oneof![
        prop::sample::select(known.to_vec()).prop_map(String::from),
        "(git\\+https://|-|--with=)?[aé1@:/#?=,;.$ \\[\\]\n-]{0,10}",
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_taken_is_one_requirement_a_line(program in "uvx|uv|pipx", words in prop::collection::vec(to_arg(), 0..6)) {
        for text in recognise(&program, &words).ok().flatten().iter().flat_map(|recipe| &recipe.specs) {
            let spec = Spec::parse(text).unwrap();
            let line = spec.requirement();
            prop_assert!(!line.starts_with('-') && !line.contains('\n') && !line.contains(" -"));
            prop_assert!(spec.url().is_some() || !line.contains(['$', '/', '@']));
        }
    }

    #[test]
    fn the_servers_arguments_arrive_as_they_were(args in prop::collection::vec(to_arg(), 0..6)) {
        let words = [vec!["-q".into(), "a@1".into()], args.clone()].concat();
        prop_assert_eq!(recognise("uvx", &words).unwrap().unwrap().args, args);
    }

    #[test]
    fn a_sources_name_has_no_credential_or_revision(user in "[A-Z]{1,5}(:[A-Z@:]{1,5})?", revision in "[A-Z/.]{1,8}") {
        let line = format!("uvx git+https://{user}@h:1/r.git@{revision}?T=K#egg=E&subdirectory=d");
        prop_assert_eq!(recipe(&line).name, "git+https://h:1/r.git#subdirectory=d");
    }
}
