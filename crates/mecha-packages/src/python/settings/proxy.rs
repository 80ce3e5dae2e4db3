//! Proxies whose URL has a password. They go into files, since uv expands variables for packages.

use mecha_env::HostEnv;

use super::layer::Layer;

/// As settings of `uv.toml`. Empty where the variables themselves can be passed on.
pub(super) fn with_credentials(env: &HostEnv) -> Layer {
    let variable = |name: &str| env.text(name).or_else(|| env.text(&name.to_lowercase()));
    let mut layer = Layer::default();
    for (key, name) in [("http-proxy", "HTTP_PROXY"), ("https-proxy", "HTTPS_PROXY")] {
        match variable(name).or_else(|| variable("ALL_PROXY")).filter(|url| url.contains('@')) {
            Some(url) if url.contains("://") => layer.set(key, url),
            Some(bare) => layer.set(key, &format!("http://{bare}")),
            None => {}
        }
    }
    // uv does not apply the variable to proxies that a file names.
    if let Some(hosts) = variable("NO_PROXY").filter(|_| layer.locations().next().is_some()) {
        layer.set("no-proxy", &hosts.replace(',', " "));
    }
    layer
}

/// The same as a section of git's config, which has one proxy for both schemes.
pub(super) fn for_git(proxies: &Layer) -> String {
    let url = proxies.get("https-proxy").or_else(|| proxies.get("http-proxy"));
    let quoted = url.and_then(toml::Value::as_str).map(|url| serde_json::json!(url));
    quoted.map(|url| format!("[http]\nproxy = {url}\n")).unwrap_or_default()
}

#[test]
fn only_a_proxy_with_a_login_moves_into_files() {
    let variables =
        [("HTTP_PROXY", "http://open:1"), ("all_proxy", "u:p@closed:2"), ("no_proxy", "a, b")];
    let layer = with_credentials(&variables.into_iter().collect());
    assert_eq!(layer.locations().collect::<Vec<_>>(), ["http://u:p@closed:2"]);
    assert_eq!(layer.list("no-proxy").collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(for_git(&layer), "[http]\nproxy = \"http://u:p@closed:2\"\n");
}
