//! Native functions that set, update and delete by path.

use std::iter::once;

use jaq_core::{
    Bind, Cv, Native, ValT, ValX,
    box_iter::box_once,
    native::{Fun, unary, v},
    path::Opt,
};

use crate::transform::{
    buffer::BoundedVec,
    guard::{MAX_VALUE_DEPTH, count_step, stop_run},
    jq::{
        runtime::{NativeFunction, Runtime},
        value::{Items, Value, ValueResult, build_type_error, resolve_index, resolve_slice},
    },
    limits::TransformError,
};

pub fn list_natives() -> Vec<NativeFunction> {
    vec![
        ("setpath", v(2), |(mut context, value)| {
            let (new_value, path) = (context.pop_var(), context.pop_var());
            box_once(path.require_items().map_err(Into::into).and_then(|path| set_path(value, path, &new_value)))
        }),
        ("delpaths", v(1), |call| unary(call, |value, paths| delete_paths(value, paths.require_items()?))),
        ("_update_paths", [Bind::Fun(()), Bind::Fun(())].into(), |call| box_once(update_paths(call))),
    ]
}

/// The identity, except that it limits the length of the current path inside `path(…)`. jaq stores that path as a
/// linked list, which a loop such as `recurse(.a)` on null extends without end, and whose destructor recurses.
pub fn build_path_check() -> Fun<Runtime> {
    let native = Native::<Runtime>::new(|(_, value)| box_once(Ok(value))).with_paths(|(_, (value, path))| {
        if path.get(MAX_VALUE_DEPTH).is_some() {
            stop_run(TransformError::ValueTooDeep { max_depth: MAX_VALUE_DEPTH });
        }
        box_once(Ok((value, path)))
    });
    ("_check_path", v(0), native)
}

fn set_path<'a>(value: Value, path: &[Value], new_value: &Value) -> ValX<'a, Value> {
    match path {
        [] => Ok(new_value.clone()),
        [key, rest @ ..] => value.map_index(key, Opt::Essential, |child| once(set_path(child, rest, new_value))),
    }
}

/// jq's `|=`: the paths come from the original input, and those whose update is empty are deleted at the end.
fn update_paths<'a>((mut context, mut value): Cv<'a, Runtime>) -> ValX<'a, Value> {
    let ((update, update_context), (paths, paths_context)) = (context.pop_fun(), context.pop_fun());
    let mut deleted_paths = Items::default();
    for path in paths.run((paths_context, value.clone())) {
        let path = path?;
        let old_value = path.require_items()?.iter().try_fold(value.clone(), Value::index)?;
        match update.run((update_context.clone(), old_value)).next() {
            Some(new_value) => value = set_path(value, path.require_items()?, &new_value?)?,
            None => deleted_paths.push(path),
        }
    }
    Ok(delete_paths(value, &deleted_paths)?)
}

fn delete_paths(value: Value, paths: &[Value]) -> ValueResult {
    let mut paths = paths.iter().map(Value::require_items).collect::<ValueResult<BoundedVec<_>>>()?;
    paths.sort_unstable();
    match paths.first() {
        None => Ok(value),
        Some([]) => Ok(Value::Null),
        Some(_) => delete_sorted_paths(value, &paths, 0),
    }
}

/// `paths` share their first `level` components, which lead to `value`, and all are longer than that.
fn delete_sorted_paths(mut value: Value, paths: &[&[Value]], level: usize) -> ValueResult {
    count_step();
    let mut deleted_keys = Items::default();
    for group in paths.chunk_by(|left, right| left[level] == right[level]) {
        let key = &group[0][level];
        if group[0].len() == level + 1 {
            deleted_keys.push(key.clone());
        } else if let child = value.clone().index(key)?
            && child != Value::Null
        {
            let child = delete_sorted_paths(child, group, level + 1)?;
            let updated = set_path(value, std::slice::from_ref(key), &child);
            value = updated.map_err(|error| error.get_err().unwrap_or_else(|_| build_type_error(key, "path")))?;
        }
    }
    delete_keys(value, &deleted_keys)
}

/// All at once, so that deleting one index does not shift the others. `keys` is sorted.
fn delete_keys(mut value: Value, keys: &[Value]) -> ValueResult {
    match &mut value {
        _ if keys.is_empty() => {}
        Value::Null => {}
        Value::Object(object) => {
            keys.iter().try_for_each(|key| key.require_text().map(drop))?;
            object.modify(0, |members| members.retain(|key| keys.binary_search(&Value::String(key.clone())).is_err()));
        }
        Value::Array(array) => {
            let mut is_retained: BoundedVec<_> = array.iter().map(|_| true).collect();
            for key in keys {
                count_step();
                match key {
                    Value::Number(index) => {
                        let flag = resolve_index(index, array.len()).and_then(|index| is_retained.get_mut(index));
                        flag.into_iter().for_each(|flag| *flag = false);
                    }
                    slice => is_retained[resolve_slice(slice, array.len())?].fill(false),
                }
            }
            let mut flags = is_retained.iter();
            array.modify(0, |items| items.retain(|_| flags.next() == Some(&true)));
        }
        other => return Err(build_type_error(other, "array or object")),
    }
    Ok(value)
}
