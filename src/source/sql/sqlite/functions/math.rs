//! The functions of <https://sqlite.org/lang_mathfunc.html>. A non-numeric argument or a domain error gives NULL.

use rusqlite::{
    Connection, Result,
    types::{Value, ValueRef},
};

use super::common::PURE_FUNCTION;

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

/// These return an integer argument unchanged.
const ROUNDING_FUNCTIONS: [(&str, Unary); 4] =
    [("ceil", f64::ceil), ("ceiling", f64::ceil), ("floor", f64::floor), ("trunc", f64::trunc)];
const UNARY_FUNCTIONS: [(&str, Unary); 20] = [
    ("acos", f64::acos),
    ("acosh", f64::acosh),
    ("asin", f64::asin),
    ("asinh", f64::asinh),
    ("atan", f64::atan),
    ("atanh", f64::atanh),
    ("cos", f64::cos),
    ("cosh", f64::cosh),
    ("degrees", f64::to_degrees),
    ("exp", f64::exp),
    ("ln", |x| require_positive(x).ln()),
    ("log", |x| require_positive(x).log10()),
    ("log10", |x| require_positive(x).log10()),
    ("log2", |x| require_positive(x).log2()),
    ("radians", f64::to_radians),
    ("sin", f64::sin),
    ("sinh", f64::sinh),
    ("sqrt", f64::sqrt),
    ("tan", f64::tan),
    ("tanh", f64::tanh),
];
const BINARY_FUNCTIONS: [(&str, Binary); 5] = [
    ("atan2", f64::atan2),
    ("log", |base, x| require_positive(x).ln() / require_positive(base.ln())),
    ("mod", |x, y| x % y),
    ("pow", f64::powf),
    ("power", f64::powf),
];

/// SQLite converts a NaN result to NULL.
pub fn register_math(connection: &Connection) -> Result<()> {
    connection.create_scalar_function("pi", 0, PURE_FUNCTION, |_| Ok(std::f64::consts::PI))?;
    for (name, function) in ROUNDING_FUNCTIONS {
        connection.create_scalar_function(name, 1, PURE_FUNCTION, move |call| {
            Ok(match apply_numeric_affinity(call.get_raw(0)) {
                ValueRef::Integer(number) => Value::Integer(number),
                ValueRef::Real(number) => Value::Real(function(number)),
                _ => Value::Null,
            })
        })?;
    }
    for (name, function) in UNARY_FUNCTIONS {
        connection.create_scalar_function(name, 1, PURE_FUNCTION, move |call| {
            Ok(convert_to_real(call.get_raw(0)).map(function))
        })?;
    }
    for (name, function) in BINARY_FUNCTIONS {
        connection.create_scalar_function(name, 2, PURE_FUNCTION, move |call| {
            Ok(convert_to_real(call.get_raw(0)).zip(convert_to_real(call.get_raw(1))).map(|(x, y)| function(x, y)))
        })?;
    }
    Ok(())
}

fn require_positive(number: f64) -> f64 {
    if number > 0.0 { number } else { f64::NAN }
}

fn apply_numeric_affinity(value: ValueRef) -> ValueRef {
    let Ok(text) = value.as_str().map(str::trim_ascii) else { return value };
    // Rust also parses `inf` and `nan`.
    let parse_real = || text.parse().ok().filter(|_| text.contains(|character: char| character.is_ascii_digit()));
    text.parse().ok().map(ValueRef::Integer).or_else(|| parse_real().map(ValueRef::Real)).unwrap_or(value)
}

pub fn convert_to_real(value: ValueRef) -> Option<f64> {
    match apply_numeric_affinity(value) {
        ValueRef::Integer(number) => Some(number as f64),
        ValueRef::Real(number) => Some(number),
        _ => None,
    }
}
