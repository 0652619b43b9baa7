//! Overrides the built-in functions whose run time is quadratic, because SQLite cannot interrupt a function call.
//! `instr` and `replace` use a linear search. The others run the built-in function if its worst case is short enough.

use memchr::memmem;
use rusqlite::{
    Connection, Error, Result, ffi,
    functions::{Context, FunctionFlags},
    params_from_iter,
    types::{Assign, ToSql, ValueRef},
};

use super::common::{PURE_FUNCTION, build_error, convert_to_text, with_scratch_connection};
use crate::source::sql::sqlite::interrupt::Interrupt;

/// Byte comparisons in one call: under a second.
const MAX_COST: usize = 200_000_000;
/// Marks text as JSON, so that an enclosing JSON function does not quote it.
const JSON_SUBTYPE: u32 = b'J' as u32;

/// Names and argument counts.
const LIMITED_FUNCTIONS: [(&str, i32); 6] =
    [("json_patch", 2), ("jsonb_patch", 2), ("ltrim", 2), ("rtrim", 2), ("trim", 2), ("unhex", 2)];
const PATTERN_FUNCTIONS: [(&str, i32); 3] = [("glob", 2), ("like", 2), ("like", 3)];

pub fn register_cost_limits(
    connection: &Connection,
    interrupt: &Interrupt,
    max_value_bytes: usize,
    includes_pattern_functions: bool,
) -> Result<()> {
    let (instr_interrupt, replace_interrupt) = (interrupt.clone(), interrupt.clone());
    connection.create_scalar_function("instr", 2, PURE_FUNCTION, move |call| {
        instr_interrupt.check().and_then(|()| find_substring(call))
    })?;
    connection.create_scalar_function("replace", 3, PURE_FUNCTION, move |call| {
        replace_interrupt.check().and_then(|()| replace_substring(call, max_value_bytes))
    })?;
    let pattern_functions = PATTERN_FUNCTIONS.into_iter().filter(|_| includes_pattern_functions);
    for (name, argument_count) in LIMITED_FUNCTIONS.into_iter().chain(pattern_functions) {
        let sql = format!("SELECT {name}({})", ["?"; 3][..argument_count as usize].join(","));
        let (interrupt, subtype) = (interrupt.clone(), (name == "json_patch").then_some(JSON_SUBTYPE));
        let flags =
            if subtype.is_some() { PURE_FUNCTION | FunctionFlags::SQLITE_RESULT_SUBTYPE } else { PURE_FUNCTION };
        connection.create_scalar_function(name, argument_count, flags, move |call| {
            interrupt.check()?;
            if estimate_cost(name, call.get_raw(0), call.get_raw(1)) > MAX_COST {
                return Err(build_error(format!("the arguments of {name}() are too long; shorten them with substr()")));
            }
            Ok((call_builtin(&sql, call)?, subtype))
        })?;
    }
    Ok(())
}

fn estimate_cost(name: &str, first: ValueRef, second: ValueRef) -> usize {
    let get_length = |value: ValueRef| value.as_bytes().map_or(0, <[u8]>::len);
    let estimate_key_count = |value| match value {
        ValueRef::Text(json) => memchr::memchr_iter(b':', json).count(),
        jsonb => get_length(jsonb) / 2,
    };
    match name {
        // Each key of the patch is compared with each key of the result, and may shift all of its bytes.
        "json_patch" | "jsonb_patch" => {
            (get_length(first) + get_length(second)).saturating_mul(estimate_key_count(second))
        }
        _ => get_length(first).saturating_mul(get_length(second)),
    }
}

/// Unlike rusqlite's `Value`, it can hold text that is not UTF-8.
enum OwnedValue {
    Scalar(ValueRef<'static>),
    Text(Vec<u8>),
    Blob(Vec<u8>),
}

const NULL: OwnedValue = OwnedValue::Scalar(ValueRef::Null);

impl ToSql for OwnedValue {
    fn to_sql(&self, target: Assign) -> Result<()> {
        match self {
            Self::Scalar(value) => value.to_sql(target),
            Self::Text(bytes) => ValueRef::Text(bytes).to_sql(target),
            Self::Blob(bytes) => ValueRef::Blob(bytes).to_sql(target),
        }
    }
}

fn call_builtin(sql: &str, call: &Context) -> Result<OwnedValue> {
    let arguments = params_from_iter((0..call.len()).map(|index| call.get_raw(index)));
    with_scratch_connection(|connection| {
        connection.prepare_cached(sql)?.query_row(arguments, |row| {
            Ok(match row.get_ref(0)? {
                ValueRef::Null => NULL,
                ValueRef::Integer(number) => OwnedValue::Scalar(ValueRef::Integer(number)),
                ValueRef::Real(number) => OwnedValue::Scalar(ValueRef::Real(number)),
                ValueRef::Text(bytes) => OwnedValue::Text(bytes.into()),
                ValueRef::Blob(bytes) => OwnedValue::Blob(bytes.into()),
            })
        })
    })
}

/// The position counts from 1, in bytes if both arguments are BLOBs and otherwise in characters.
fn find_substring(call: &Context) -> Result<Option<i64>> {
    let (haystack, needle) = (call.get_raw(0), call.get_raw(1));
    let is_binary = matches!((haystack, needle), (ValueRef::Blob(_), ValueRef::Blob(_)));
    let Some((haystack, needle)) = convert_to_text(haystack)?.zip(convert_to_text(needle)?) else { return Ok(None) };
    let is_boundary = |byte: &&u8| is_binary || **byte & 0xc0 != 0x80;
    let get_position = |offset| haystack[..offset].iter().filter(is_boundary).count() as i64 + 1;
    Ok(Some(memmem::find(&haystack, &needle).map_or(0, get_position)))
}

fn replace_substring(call: &Context, max_bytes: usize) -> Result<OwnedValue> {
    let arguments = convert_to_text(call.get_raw(0))?.zip(convert_to_text(call.get_raw(1))?);
    let Some((text, pattern)) = arguments else { return Ok(NULL) };
    if pattern.first().is_none_or(|byte| *byte == 0) {
        return Ok(OwnedValue::Text(text.into_owned()));
    }
    let Some(replacement) = convert_to_text(call.get_raw(2))? else { return Ok(NULL) };
    let (mut output, mut copied_offset) = (Vec::with_capacity(text.len()), 0);
    for offset in memmem::find_iter(&text, &pattern) {
        output.extend_from_slice(&text[copied_offset..offset]);
        output.extend_from_slice(&replacement);
        copied_offset = offset + pattern.len();
        if output.len() > max_bytes {
            return Err(Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_TOOBIG), None));
        }
    }
    output.extend_from_slice(&text[copied_offset..]);
    Ok(OwnedValue::Text(output))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overrides_return_what_the_builtin_functions_return() {
        let [builtin, overridden] = [(); 2].map(|()| Connection::open_in_memory().unwrap());
        register_cost_limits(&overridden, &Interrupt::default(), 1000, true).unwrap();
        let values =
            ["NULL", "''", "'a'", "'한a글aa'", "'글'", "'%A_'", "1", "212", "2.0", "1e100", "x'61'", "x'ff61'"];
        let mut expressions = vec![r#"json_array(json_patch('{"a":1,"b":2}', '{"a":null}'))"#.to_owned()];
        for (x, y) in values.iter().flat_map(|x| values.map(|y| (x, y))) {
            expressions.extend(
                ["instr", "trim", "ltrim", "rtrim", "unhex", "like", "glob"].map(|name| format!("{name}({x}, {y})")),
            );
            expressions.extend(["NULL", "''", "'xy'", "0.5"].map(|z| format!("replace({x}, {y}, {z})")));
        }
        for expression in expressions {
            let sql = format!("SELECT typeof({expression}) || hex({expression})");
            let evaluate =
                |connection: &Connection| connection.query_row(&sql, [], |row| row.get::<_, String>(0)).unwrap();
            assert_eq!(evaluate(&overridden), evaluate(&builtin), "{expression}");
        }
    }
}
