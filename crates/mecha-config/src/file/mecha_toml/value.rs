//! A value that may be a secret: a string, `{ env = "NAME" }` or `{ file = "PATH" }`.

use crate::file::Result;
use crate::file::location::Location;
use crate::file::tree::{Node, Value};
use crate::{HostFile, secret_files};

/// Where a value comes from.
pub(super) enum Source {
    Literal(String),
    /// The host variable of this name.
    Variable(String),
    /// A file, which has been read: it has one value, or an error.
    File(HostFile),
}

pub(super) fn read(field: &Node, location: &Location) -> Result<Source> {
    let fields = match field.value {
        Value::Text(_) => return field.string().map(Source::Literal),
        Value::Table(_) => field.fields()?,
        _ => {
            let forms = "a string in quotes, `{ env = \"NAME\" }` or `{ file = \"PATH\" }`";
            return Err(field.wrong_type(forms));
        }
    };
    if let Some(other) = fields.iter().find(|it| it.key != "env" && it.key != "file") {
        return Err(other.unknown(&["env", "file"]));
    }
    match fields {
        [name] if name.key == "env" => name.variable().map(Source::Variable),
        [path] => file(path, location).map(Source::File),
        _ => Err(field.invalid("needs `env`, a host variable's name, or else `file`, a path")),
    }
}

/// As with a variable that is not set, a file that cannot be read fails only what needs its value.
fn file(node: &Node, location: &Location) -> Result<HostFile> {
    let path = location.path(node)?;
    let secret_files::SecretFile { mut text, links } = secret_files::read(&path);
    // It could lead to any file of the user's, and trust covers only the config's own text.
    if let Some(link) = links.iter().find(|link| link.starts_with(location.directory())) {
        text = Err(format!("{link:?} is a link beside the config; name its target instead"));
    }
    let error = text.as_ref().err().map(|why| format!("the file {path:?} cannot be used: {why}"));
    let (values, variables) = (text.into_iter().collect(), Vec::new());
    Ok(HostFile { expanded_path: path.clone(), path, variables, values, links, error })
}

/// Records that a server takes a value from `file`, and returns that value.
pub(super) fn take(file: HostFile, files: &mut Vec<HostFile>) -> String {
    let value = file.values.concat();
    files.push(file);
    value
}
