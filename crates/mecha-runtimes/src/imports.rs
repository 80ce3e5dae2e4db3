//! The modules beside a script that belongs to no package. Only those that it imports are mounted.

use std::path::{Component, Path, PathBuf};

use crate::interpreter::Language;
use crate::read;
use crate::trace::Trace;

const MAX_FILES: usize = 64;
const JS_EXTENSIONS: &[&str] = &["js", "mjs", "cjs", "ts", "mts", "json"];

pub(super) fn mount_imported(trace: &mut Trace<'_>, script: &Path, language: Language) {
    let Some(top) = script.parent() else { return };
    let mut pending = vec![script.to_owned()];
    for _ in 0..MAX_FILES {
        let Some(file) = pending.pop() else { break };
        let text = read::text(&file).unwrap_or_default();
        let imported = match language {
            Language::Python => python_files(&text, top),
            Language::JavaScript => javascript_files(&text, file.parent().unwrap_or(top)),
            _ => break,
        };
        for path in imported {
            if !trace.first_visit("import", &path) {
                continue;
            }
            if trace.areas.ungranted(&path).is_some() {
                trace.suggest_grant(&path);
            } else if let Some(real) = trace.mount_entry(&path, "a module that the script imports")
            {
                pending.push(if real.is_dir() { real.join("__init__.py") } else { real });
            }
        }
    }
}

/// The dotted names that `text` imports.
pub(super) fn python_modules(text: &str) -> impl Iterator<Item = &str> {
    let lists = text.lines().map(str::trim_start).filter_map(|line| {
        line.strip_prefix("import ")
            .or_else(|| line.strip_prefix("from ")?.split_whitespace().next())
    });
    let names =
        lists.flat_map(|list| list.split(',')).filter_map(|item| item.split_whitespace().next());
    let is_identifier =
        |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || c == '_');
    names.filter(move |name| name.split('.').all(is_identifier))
}

fn python_files(text: &str, top: &Path) -> Vec<PathBuf> {
    let locate = |name: &str| {
        let package = top.join(name.split('.').next()?);
        let file = top.join(name.replace('.', "/") + ".py");
        match package.join("__init__.py").is_file() {
            true => Some(package),
            false => file.is_file().then_some(file),
        }
    };
    python_modules(text).filter_map(locate).collect()
}

fn javascript_files(text: &str, dir: &Path) -> Vec<PathBuf> {
    let is_import = |line: &&str| ["import", "require", "from"].iter().any(|s| line.contains(s));
    let quoted = text.lines().filter(is_import).flat_map(|line| line.split(['"', '\'']));
    let is_module = |path: &PathBuf| {
        JS_EXTENSIONS.iter().any(|known| path.extension().is_some_and(|found| found == *known))
            && !super::credentials::is_credential(read::name(path))
            && path.is_file()
    };
    let locate = |name: &str| {
        let stays_below = Path::new(name).components().all(|c| matches!(c, Component::Normal(_)));
        let spellings = ["", ".js", ".ts", "/index.js"].map(|end| dir.join(format!("{name}{end}")));
        spellings.into_iter().filter(|_| stays_below).find(is_module)
    };
    quoted.filter_map(|text| text.strip_prefix("./")).filter_map(locate).collect()
}
