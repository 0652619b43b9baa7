//! Inserts checks into a compiled template, for what minijinja's fuel does not limit.
//!
//! Fuel pays for each allocation once. A list that holds one string many times, or that is nested thousands of levels
//! deep, is cheap to build, but printing, comparing or dropping it can exhaust the memory or the stack.

use std::collections::BTreeMap;

use minijinja::{
    Environment, Error, ErrorKind, State, Value,
    machinery::{Instruction, Instructions},
    value::ValueKind,
};

use crate::transform::{
    guard::{MAX_VALUE_DEPTH, count_step, require_memory, stop_run},
    limits::TransformError,
};

// A template cannot spell these filter names.
const CHECK_VALUE: &str = "!check_value";
const CHECK_ASSIGNMENT: &str = "!check_assignment";
const FLATTEN_MAP: &str = "!flatten_map";
/// Escaping turns one byte into up to six, and the result is then copied.
const MAX_EXPANSION_FACTOR: usize = 12;

pub fn add_check_filters(environment: &mut Environment) {
    environment.add_filter(CHECK_VALUE, check_value);
    environment.add_filter(CHECK_ASSIGNMENT, |value: Value, namespace: Value| {
        let namespace_bytes = measure_value(&namespace, 0, 0)?;
        measure_value(&value, 1, namespace_bytes)?;
        Ok::<_, Error>(vec![namespace, value])
    });
    // `chain` returns a view that hides how deeply its inputs are nested.
    environment.add_filter(FLATTEN_MAP, |value: Value| match value.as_object().and_then(|map| map.try_iter_pairs()) {
        Some(pairs) if value.kind() == ValueKind::Map => Value::from_object(pairs.collect::<BTreeMap<_, _>>()),
        _ => value,
    });
}

/// Replaces each instruction that needs a check by a jump to an appended sequence, so that no jump target moves.
pub fn insert_checks(program: &mut Instructions) {
    let end = program.add(Instruction::Jump(0));
    let mut last_index = end;
    for index in 0..end {
        let Some(sequence) = program.get(index).and_then(build_checked_sequence) else { continue };
        let line = program.get_line(index).unwrap_or_default() as u16;
        set_instruction(program, index, Instruction::Jump(last_index + 1));
        for instruction in sequence.into_iter().chain([Instruction::Jump(index + 1)]) {
            last_index = program.add_with_line(instruction, line);
        }
    }
    set_instruction(program, end, Instruction::Jump(last_index + 1));
}

fn set_instruction<'s>(program: &mut Instructions<'s>, index: u32, instruction: Instruction<'s>) {
    *program.get_mut(index).expect("the index is in range") = instruction;
}

fn build_checked_sequence<'s>(instruction: &Instruction<'s>) -> Option<Vec<Instruction<'s>>> {
    use Instruction::*;
    // The last operand turns off the VM's cache of filter lookups.
    let apply = |name, argument_count| ApplyFilter(name, Some(argument_count), !0);
    let original = instruction.clone();
    Some(match *instruction {
        ApplyFilter("chain", ..) => vec![original, apply(FLATTEN_MAP, 1), apply(CHECK_VALUE, 1)],
        Add | Mul | StringConcat | Slice | EndCapture | BuildList(_) | BuildTuple(_) | BuildMap(_)
        | ApplyFilter(..) | CallFunction(..) => vec![original, apply(CHECK_VALUE, 1)],
        SetAttr(_) => vec![apply(CHECK_ASSIGNMENT, 2), UnpackList(2), original],
        // `loop.changed` stores its arguments.
        CallMethod("changed", Some(count)) => {
            vec![BuildList(Some(usize::from(count) - 1)), apply(CHECK_VALUE, 1), CallMethod("changed", Some(2))]
        }
        _ => return None,
    })
}

fn check_value(state: &State, value: Value) -> Result<Value, Error> {
    measure_value(&value, 0, 0)?;
    if value.kind() != ValueKind::Iterable {
        return Ok(value);
    }
    // A lazy iterable can wrap another one, to any depth, without its items showing it.
    let items: Vec<_> = value.try_iter()?.collect();
    state.consume_fuel((size_of_val(&items[..]) / 64) as u64)?;
    Ok(Value::make_object_iterable(items, |items| Box::new(items.iter().cloned())))
}

/// Adds the printed size of `value` to `total_bytes`. A shared value counts each time that it occurs.
fn measure_value(value: &Value, depth: usize, total_bytes: usize) -> Result<usize, Error> {
    count_step();
    if depth > MAX_VALUE_DEPTH {
        stop_run(TransformError::ValueTooDeep { max_depth: MAX_VALUE_DEPTH });
    }
    // `depth` stands for the indentation of `pprint`.
    let total_bytes = total_bytes + 8 + depth + value.as_str().map_or(0, str::len);
    require_memory(total_bytes * MAX_EXPANSION_FACTOR);
    let measure_child = |total_bytes, child: Value| measure_value(&child, depth + 1, total_bytes);
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => value.try_iter()?.try_fold(total_bytes, measure_child),
        // These two are mutable, so they could grow or form a cycle after the check.
        ValueKind::Map if depth > 0 && value.downcast_object_ref::<BTreeMap<Value, Value>>().is_none() => {
            Err(Error::new(ErrorKind::InvalidOperation, "a namespace or `loop` cannot be stored in another value"))
        }
        ValueKind::Map => {
            let pairs = value.as_object().and_then(|map| map.try_iter_pairs()).into_iter().flatten();
            pairs.flat_map(<[Value; 2]>::from).try_fold(total_bytes, measure_child)
        }
        _ => Ok(total_bytes),
    }
}
