//! npm's settings as text: its ini files, its variables, and `${NAME}` in either.

use std::collections::BTreeMap;

use mecha_env::HostEnv;

/// Settings by name. Only a list, written `NAME[]=`, has more than one value.
pub(super) type Layer = BTreeMap<String, Vec<String>>;

pub(super) fn parse(text: &str, env: &HostEnv) -> Layer {
    let mut layer = Layer::new();
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']).map(str::trim);
    // npm has no use for what is in a section.
    for line in lines.take_while(|line| !line.starts_with('[')) {
        let (key, value) = line.split_once('=').unwrap_or((line, "true"));
        let [key, value] = [key, value].map(|text| expand(&unquote(text.trim()), env));
        match key.strip_suffix("[]") {
            _ if line.starts_with([';', '#']) || key.is_empty() => {}
            Some(list) => layer.entry(list.to_owned()).or_default().push(value),
            None => drop(layer.insert(key, vec![value])),
        }
    }
    layer
}

/// The `npm_config_*` variables.
pub(super) fn variables(env: &HostEnv) -> Layer {
    let setting = |(name, value): (&str, &str)| {
        let (prefix, key) = name.split_at_checked("npm_config_".len())?;
        let key = match key.split_at_checked(1)? {
            _ if key.starts_with("//") => key.to_owned(),
            (first, rest) => format!("{first}{}", rest.replace('_', "-")).to_lowercase(),
        };
        let values = value.split("\n\n").map(|value| expand(value.trim(), env)).collect();
        (prefix.eq_ignore_ascii_case("npm_config_") && !value.is_empty()).then_some((key, values))
    };
    env.iter().filter_map(setting).collect()
}

fn unquote(text: &str) -> String {
    if let Some(inner) = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return inner.to_owned();
    }
    if text.starts_with('"') && text.ends_with('"') {
        return serde_json::from_str(text).unwrap_or_else(|_| text.to_owned());
    }
    let (mut plain, mut chars) = (String::new(), text.chars().peekable());
    while let Some(c) = chars.next().filter(|c| !";#".contains(*c)) {
        plain.push(chars.next_if(|next| c == '\\' && "\\;#".contains(*next)).unwrap_or(c));
    }
    plain.trim_end().to_owned()
}

/// An unset `${NAME}` stays as it is, and an unset `${NAME?}` is empty.
fn expand(text: &str, env: &HostEnv) -> String {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((name, after)) = after.split_once('}')
    {
        let value = match name.strip_suffix('?') {
            _ if before.ends_with('\\') => None,
            Some(name) => env.text(name).or(Some("")),
            None => env.text(name),
        };
        expanded += before;
        expanded += value.unwrap_or(&format!("${{{name}}}"));
        rest = after;
    }
    expanded + rest
}
