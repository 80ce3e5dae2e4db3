//! Where a message names a task, in either era.

use mecha::mcp::Object;

pub const TASK_ID: &str = "taskId";
const RELATED: &str = "io.modelcontextprotocol/related-task";

/// The objects that may have a task's id, each by the members that lead to it.
const PLACES: [&[&str]; 3] = [&[], &["task"], &["_meta", RELATED]];

/// The task that these parameters, or this result, describe or belong to.
pub fn id_in(object: &Object) -> Option<String> {
    let at = |path: &[&str]| match path.split_first() {
        None => object.text(TASK_ID),
        Some((first, rest)) => {
            rest.iter().try_fold(object.object(first)?, |it, name| it.object(name))?.text(TASK_ID)
        }
    };
    PLACES.into_iter().find_map(at)
}

/// Gives that task this id, wherever it is named.
pub fn rename(object: &mut Object, id: &str) {
    PLACES.into_iter().for_each(|path| rename_at(object, path, id));
}

fn rename_at(object: &mut Object, path: &[&str], id: &str) {
    match path.split_first() {
        None if object.get(TASK_ID).is_some() => object.set(TASK_ID, id),
        Some((name, rest)) if let Some(mut inner) = object.object(name) => {
            rename_at(&mut inner, rest, id);
            object.set(name, &inner);
        }
        _ => {}
    }
}
