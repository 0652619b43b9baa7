//! Converts between PostgreSQL's array literals and JSON arrays.

use postgres_protocol::Oid;
use serde_json::Value;

use super::values::convert_scalar;
use crate::{
    protocol::reply::write_json,
    source::sql::{remote::driver::format_argument, result::Cell},
};

#[derive(Clone, Copy)]
pub struct ArrayType {
    pub element_oid: Oid,
    pub delimiter: u8,
}

impl ArrayType {
    /// Returns `None` for an array with explicit bounds, as in `[0:1]={1,2}`, which JSON cannot express.
    pub fn convert_to_json(self, literal: &[u8]) -> Option<Cell<'static>> {
        let mut json = Vec::with_capacity(literal.len());
        let mut rest = literal.starts_with(b"{").then_some(literal)?;
        while let [first, following @ ..] = rest {
            rest = match *first {
                b'{' | b'}' => {
                    json.push(if *first == b'{' { b'[' } else { b']' });
                    following
                }
                byte if byte == self.delimiter => {
                    json.push(b',');
                    following
                }
                b'"' => {
                    let (element, following) = unquote_element(following)?;
                    self.write_element(&element, &mut json)?;
                    following
                }
                _ => {
                    let (element, following) =
                        rest.split_at(rest.iter().position(|&byte| byte == b'}' || byte == self.delimiter)?);
                    if element == b"NULL" {
                        json.extend(b"null")
                    } else {
                        self.write_element(element, &mut json)?
                    }
                    following
                }
            };
        }
        String::from_utf8(json).ok().map(Cell::Json)
    }

    fn write_element(self, element: &[u8], json: &mut Vec<u8>) -> Option<()> {
        match convert_scalar(self.element_oid, element) {
            Cell::Boolean(flag) => write_json(json, &flag),
            Cell::Integer(number) => write_json(json, &number),
            Cell::Real(number) if number.is_finite() => write_json(json, &number),
            Cell::Json(text) => json.extend(text.as_bytes()),
            _ => write_json(json, &str::from_utf8(element).ok()?),
        }
        Some(())
    }

    pub fn format_literal(self, value: &Value) -> String {
        match value {
            Value::Null => "NULL".into(),
            Value::Array(items) => {
                let items: Vec<_> = items.iter().map(|item| self.format_literal(item)).collect();
                format!("{{{}}}", items.join(&char::from(self.delimiter).to_string()))
            }
            scalar => format!("\"{}\"", format_argument(scalar).replace('\\', r"\\").replace('"', "\\\"")),
        }
    }
}

/// `text` follows the opening quote. Returns the element, and what follows the closing quote.
fn unquote_element(mut text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut element = Vec::new();
    loop {
        text = match text {
            [] => return None,
            [b'"', rest @ ..] => return Some((element, rest)),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                element.push(*byte);
                rest
            }
        };
    }
}
