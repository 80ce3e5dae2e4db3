//! What a remote server would be sent. Of its URL only the origin is shown, and no header's value.

use mecha::config::Remote;
use mecha_config::HostFile;
use serde_json::{Value, json};

pub(super) fn summary(remote: &Remote) -> Vec<(&'static str, Option<String>)> {
    let login = remote.oauth.as_ref().map(|oauth| match &oauth.client_secret_from {
        Some(variable) => {
            format!("the one stored for its URL; the client's secret is from {variable}")
        }
        None => "the one stored for its URL".to_owned(),
    });
    vec![("transport", Some(remote.transport.to_string())), ("login", login)]
}

/// Each header, and where its value comes from.
pub(super) fn headers<'a>(remote: &'a Remote, files: &[HostFile]) -> Vec<(&'a str, String)> {
    let reason = |name, variable: Option<&String>| match (variable, file_of(remote, name, files)) {
        (Some(variable), _) => format!("from the host's {variable}"),
        (None, Some(file)) => format!("read from {}", file.path.display()),
        (None, None) => "set in the config".to_owned(),
    };
    sources(remote).map(|(name, variable)| (name, reason(name, variable))).collect()
}

fn file_of<'a>(remote: &Remote, header: &str, files: &'a [HostFile]) -> Option<&'a HostFile> {
    files.iter().find(|file| remote.headers.get(header).is_some_and(|it| file.values.contains(it)))
}

pub(super) fn json(remote: &Remote, files: &[HostFile]) -> Value {
    let header = |(name, variable): (&str, Option<&String>)| {
        let other = file_of(remote, name, files).map_or("literal", |_| "file");
        json!({ "name": name, "source": variable.map_or(other, |_| "host"), "variable": variable })
    };
    json!({
        "confined": false,
        "remote": {
            "origin": remote.origin(),
            "transport": remote.transport.to_string(),
            "headers": sources(remote).map(header).collect::<Value>(),
            "oauth": remote.oauth.is_some(),
            "host_variables": remote.host_variables().collect::<Vec<_>>(),
        },
    })
}

fn sources(remote: &Remote) -> impl Iterator<Item = (&str, Option<&String>)> {
    let literal = remote.headers.keys().map(|name| (name.as_str(), None));
    literal.chain(remote.headers_from.iter().map(|(name, from)| (name.as_str(), Some(from))))
}
