//! Converts between the values of MySQL's binary protocol and JSON.

use mysql_async::{
    Column, Value as SqlValue,
    consts::{ColumnFlags, ColumnType::*},
};
use serde_json::Value;

use crate::source::sql::{remote::driver::format_argument, result::Cell};

const BINARY_CHARACTER_SET: u16 = 63;
const MAX_FRACTION_DIGITS: usize = 6;

pub fn convert_argument(argument: &Value) -> SqlValue {
    match argument {
        Value::Null => SqlValue::NULL,
        Value::Bool(flag) => SqlValue::Int((*flag).into()),
        Value::Number(number) => {
            let integer = number.as_i64().map(SqlValue::Int).or(number.as_u64().map(SqlValue::UInt));
            integer.unwrap_or_else(|| number.as_f64().into())
        }
        other => SqlValue::Bytes(format_argument(other).as_bytes().into()),
    }
}

pub fn convert_value<'a>(value: &'a SqlValue, column: &Column) -> Cell<'a> {
    let create_text = |text: String| Cell::Text(text.into_bytes().into());
    match *value {
        SqlValue::NULL => Cell::Null,
        SqlValue::Int(number) => Cell::Integer(number),
        SqlValue::UInt(number) => Cell::Unsigned(number),
        // Widening would turn 0.1 into 0.10000000149011612.
        SqlValue::Float(number) => Cell::Real(number.to_string().parse().unwrap_or(number.into())),
        SqlValue::Double(number) => Cell::Real(number),
        SqlValue::Date(year, month, day, hours, minutes, seconds, microseconds) => {
            let date = format!("{year:04}-{month:02}-{day:02}");
            let format_clock = || format_time(hours.into(), minutes, seconds, microseconds, column);
            create_text(match column.column_type() {
                MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => date,
                // The session's time zone is UTC.
                MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => format!("{date} {}+00:00", format_clock()),
                _ => format!("{date} {}", format_clock()),
            })
        }
        SqlValue::Time(is_negative, days, hours, minutes, seconds, microseconds) => {
            let time = format_time(u64::from(days) * 24 + u64::from(hours), minutes, seconds, microseconds, column);
            create_text(if is_negative { format!("-{time}") } else { time })
        }
        SqlValue::Bytes(ref bytes) => match column.column_type() {
            MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => Cell::Text(bytes.into()),
            MYSQL_TYPE_JSON => Cell::parse_json(bytes).unwrap_or(Cell::Text(bytes.into())),
            MYSQL_TYPE_BIT => Cell::Unsigned(decode_bits(bytes, column)),
            _ if column.character_set() == BINARY_CHARACTER_SET => Cell::Blob(bytes.into()),
            _ => Cell::Text(bytes.into()),
        },
    }
}

/// The servers send a BIT column as bytes, but some expressions of that type, such as `MAX(bits)`, as decimal digits.
fn decode_bits(bytes: &[u8], column: &Column) -> u64 {
    let bit_count = column.column_length();
    let fits_column = |number: u64| number.checked_shr(bit_count).unwrap_or(0) == 0;
    let binary_value = bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
    let could_be_binary = bytes.len() == bit_count.div_ceil(8) as usize && fits_column(binary_value);
    // Only MariaDB marks the expressions.
    let is_decimal = !could_be_binary || column.flags().contains(ColumnFlags::BINARY_FLAG);
    let decimal_value = str::from_utf8(bytes).ok().and_then(|text| text.parse().ok());
    decimal_value.filter(|number| is_decimal && fits_column(*number)).unwrap_or(binary_value)
}

fn format_time(hours: u64, minutes: u8, seconds: u8, microseconds: u32, column: &Column) -> String {
    let time = format!("{hours:02}:{minutes:02}:{seconds:02}");
    match usize::from(column.decimals()) {
        digit_count @ 1..=MAX_FRACTION_DIGITS => format!("{time}.{}", &format!("{microseconds:06}")[..digit_count]),
        _ if microseconds > 0 => format!("{time}.{microseconds:06}"),
        _ => time,
    }
}
