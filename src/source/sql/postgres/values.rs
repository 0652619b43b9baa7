//! Converts between PostgreSQL's text format and JSON.

use postgres_protocol::Oid;
use serde_json::Value;

use crate::source::sql::result::Cell;

// The built-in types have fixed OIDs.
const INFERRED: Oid = 0;
const BOOL: Oid = 16;
const BYTEA: Oid = 17;
const INT8: Oid = 20;
const INT2: Oid = 21;
const INT4: Oid = 23;
const OID: Oid = 26;
const JSON: Oid = 114;
const FLOAT4: Oid = 700;
const FLOAT8: Oid = 701;
const NUMERIC: Oid = 1700;
const JSONB: Oid = 3802;

/// Returns the type that the same value would have as a literal.
pub fn select_parameter_type(value: &Value) -> Oid {
    match value {
        Value::Bool(_) => BOOL,
        Value::Number(number) => match number.as_i64() {
            Some(integer) if i32::try_from(integer).is_ok() => INT4,
            Some(_) => INT8,
            None => NUMERIC,
        },
        _ => INFERRED,
    }
}

/// A type without an exact JSON form, such as `numeric` or `timestamptz`, stays text.
pub fn convert_scalar(type_oid: Oid, bytes: &[u8]) -> Cell<'_> {
    let get_text = || str::from_utf8(bytes).ok();
    let cell = match type_oid {
        BOOL => Some(Cell::Boolean(bytes == b"t")),
        INT2 | INT4 | INT8 | OID => get_text().and_then(|text| text.parse().ok()).map(Cell::Integer),
        FLOAT4 | FLOAT8 => get_text().and_then(|text| text.parse().ok()).map(Cell::Real),
        JSON | JSONB => Cell::parse_json(bytes),
        BYTEA => decode_hex(bytes).map(|bytes| Cell::Blob(bytes.into())),
        _ => None,
    };
    cell.unwrap_or(Cell::Text(bytes.into()))
}

fn decode_hex(text: &[u8]) -> Option<Vec<u8>> {
    let decode_digit = |digit: u8| char::from(digit).to_digit(16);
    let (pairs, _) = text.strip_prefix(br"\x")?.as_chunks();
    pairs.iter().map(|&[high, low]| Some((decode_digit(high)? << 4 | decode_digit(low)?) as u8)).collect()
}
