//! The JSON Schema of `mecha.toml`.

/// A JSON Schema (draft 7) of `mecha.toml`, for editors. It checks keys and types; the loader also
/// checks units, paths and how keys combine.
pub const MECHA_TOML_SCHEMA: &str = include_str!("../../../mecha.schema.json");

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::{GROUP_KEYS, KEYS, callers, remote, sandbox, server};
    use super::*;
    use crate::file::syntax;
    use crate::file::tree::Node;
    use crate::{LIMIT_NAMES, Loader};

    /// Each table's definition, the loader's keys for it, and a file that ends inside it.
    const TABLES: &[(&str, &[&str], &str)] = &[
        ("", KEYS, ""),
        ("server", server::KEYS, "[servers.a]"),
        ("sandbox", sandbox::KEYS, "[sandbox]"),
        ("limits", LIMIT_NAMES, "[limits]"),
        ("capabilities", server::CAPABILITY_KEYS, "[servers.a.capabilities]"),
        ("oauth", remote::OAUTH_KEYS, "[servers.a]\nurl = 'http://a'\n[servers.a.oauth]"),
        ("group", GROUP_KEYS, "[groups.a]"),
        ("credential", callers::CREDENTIAL_KEYS, "[credentials.a]"),
        ("oidc", callers::OIDC_KEYS, "[oidc]"),
        ("oidc_group", callers::OIDC_GROUP_KEYS, "[oidc.groups.a]"),
    ];

    fn properties(name: &str) -> Vec<Node> {
        let root = syntax::json(MECHA_TOML_SCHEMA, 16).unwrap();
        let table = root.get("definitions").unwrap().get(name).unwrap_or(&root);
        assert!(!table.get("additionalProperties").unwrap().boolean().unwrap(), "{name}");
        table.get("properties").unwrap().fields().unwrap().to_vec()
    }

    fn complaint(text: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("mecha.toml");
        std::fs::write(&path, text).unwrap();
        Loader::from_env().load(path).err().map(|it| it.cause().to_owned()).unwrap_or_default()
    }

    #[test]
    fn the_schema_has_the_loaders_keys_and_no_others() {
        for (name, keys, opening) in TABLES {
            let listed: BTreeSet<_> = properties(name).into_iter().map(|it| it.key).collect();
            assert_eq!(listed, keys.iter().map(ToString::to_string).collect(), "{name}");
            for key in listed.iter().map(String::as_str).chain(["other"]) {
                let unknown = complaint(&format!("{opening}\n{key} = 1")).contains("unknown key");
                assert_eq!(unknown, key == "other", "{name}.{key}");
            }
        }
    }

    #[test]
    fn the_schema_has_the_choices_that_the_loader_offers() {
        let mut compared = 0;
        for (name, _, opening) in TABLES {
            for property in properties(name) {
                let command = if *name == "server" { "\ncommand = 'a'" } else { "" };
                let said = complaint(&format!("{opening}\n{} = '?'{command}", property.key));
                let offered = said.split_once("one of").map_or("", |(_, choices)| choices);
                let offered: BTreeSet<_> = offered.split('"').skip(1).step_by(2).collect();
                let listed = property.get("enum").into_iter().flat_map(Node::children);
                let listed: BTreeSet<_> = listed.map(|it| it.text().unwrap()).collect();
                assert_eq!(listed, offered, "{name}.{}", property.key);
                compared += listed.len();
            }
        }
        assert!(compared > 0);
    }
}
