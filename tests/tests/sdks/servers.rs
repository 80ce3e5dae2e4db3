//! Each SDK's server, behind a client of each era.

use serde_json::json;

use crate::sdk::Sdk::{self, OldPython, Python, Rmcp, TypeScript};
use crate::sdk::{Era, HTTP, LEGACY, MODERN, SSE, STDIO, Transport};
use crate::site::Site;

// The `protocol` is named only where the server speaks both eras and `auto` would take the other.
cells! { serves_clients_of_both_eras:
    python_legacy_over_stdio(Python, LEGACY, STDIO, "auto");
    python_legacy_over_http(Python, LEGACY, HTTP, "legacy");
    python_legacy_over_sse(Python, LEGACY, SSE, "auto");
    python_modern_over_stdio(Python, MODERN, STDIO, "modern");
    python_modern_over_http(Python, MODERN, HTTP, "auto");
    typescript_legacy_over_stdio(TypeScript, LEGACY, STDIO, "auto");
    typescript_legacy_over_http(TypeScript, LEGACY, HTTP, "auto");
    typescript_legacy_over_sse(TypeScript, LEGACY, SSE, "auto");
    typescript_modern_over_stdio(TypeScript, MODERN, STDIO, "modern");
    typescript_modern_over_http(TypeScript, MODERN, HTTP, "auto");
    rmcp_legacy_over_stdio(Rmcp, LEGACY, STDIO, "auto");
    rmcp_legacy_over_http(Rmcp, LEGACY, HTTP, "legacy");
    rmcp_modern_over_stdio(Rmcp, MODERN, STDIO, "modern");
    rmcp_modern_over_http(Rmcp, MODERN, HTTP, "auto");
    python_1_9_over_stdio(OldPython, LEGACY, STDIO, "auto");
    python_1_9_over_http(OldPython, LEGACY, HTTP, "auto");
    python_1_9_over_sse(OldPython, LEGACY, SSE, "auto");
}

fn serves_clients_of_both_eras(
    sdk: Sdk,
    era: Era,
    transport: Transport,
    protocol: &str,
) -> Option<()> {
    let mut site = Site::new()?;
    site.add(sdk, era, transport, protocol)?;
    let greeting = match sdk {
        OldPython => format!("Grüß dich, after an initialize for {}", era.revision),
        _ => era.greeting(),
    };
    let expected = json!({ format!("{}__greet", era.name): greeting });
    for client in [LEGACY, MODERN] {
        assert_eq!(site.call_all(Rmcp, client, HTTP)?, expected, "for a {} client", client.name);
    }
    Some(())
}
