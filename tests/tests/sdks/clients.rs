//! Each SDK's client, in front of a server of each era.

use serde_json::json;

use crate::sdk::Sdk::{self, Python, Rmcp, TypeScript};
use crate::sdk::{Era, HTTP, LEGACY, MODERN, SSE, STDIO, Transport};
use crate::site::Site;

cells! { answers_servers_of_both_eras:
    python_legacy_over_stdio(Python, LEGACY, STDIO);
    python_legacy_over_http(Python, LEGACY, HTTP);
    python_legacy_over_sse(Python, LEGACY, SSE);
    python_modern_over_stdio(Python, MODERN, STDIO);
    python_modern_over_http(Python, MODERN, HTTP);
    typescript_legacy_over_stdio(TypeScript, LEGACY, STDIO);
    typescript_legacy_over_http(TypeScript, LEGACY, HTTP);
    typescript_legacy_over_sse(TypeScript, LEGACY, SSE);
    typescript_modern_over_stdio(TypeScript, MODERN, STDIO);
    typescript_modern_over_http(TypeScript, MODERN, HTTP);
    rmcp_legacy_over_stdio(Rmcp, LEGACY, STDIO);
    rmcp_legacy_over_http(Rmcp, LEGACY, HTTP);
    rmcp_modern_over_stdio(Rmcp, MODERN, STDIO);
    rmcp_modern_over_http(Rmcp, MODERN, HTTP);
}

fn answers_servers_of_both_eras(sdk: Sdk, era: Era, transport: Transport) -> Option<()> {
    let mut site = Site::new()?;
    for era in [LEGACY, MODERN] {
        site.add(Rmcp, era, STDIO, era.name)?;
    }
    let expected =
        json!({ "legacy__greet": LEGACY.greeting(), "modern__greet": MODERN.greeting() });
    assert_eq!(site.call_all(sdk, era, transport)?, expected);
    Some(())
}
