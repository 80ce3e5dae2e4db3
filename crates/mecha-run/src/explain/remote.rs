//! What a remote server would be sent. Of its URL only the origin is shown, and no header's value.

use mecha::config::Remote;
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
pub(super) fn headers(remote: &Remote) -> Vec<(&str, String)> {
    let reason = |variable: Option<&String>| {
        variable.map_or_else(
            || "set in the config".to_owned(),
            |name| format!("from the host's {name}"),
        )
    };
    sources(remote).map(|(name, variable)| (name, reason(variable))).collect()
}

pub(super) fn json(remote: &Remote) -> Value {
    let header = |(name, variable): (&str, Option<&String>)| {
        let source = if variable.is_some() { "host" } else { "literal" };
        json!({ "name": name, "source": source, "variable": variable })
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
