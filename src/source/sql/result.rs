//! Serializes a query's rows as JSON, within the limits. Independent of the database driver.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    fmt,
};

use base64::prelude::*;
use serde_json::{Value, json};

use super::builtin::ToolText;
use crate::{
    config::limits::Limits,
    protocol::{json::compact_for_serde, reply::write_json, truncate_text},
};

/// Reserved for `truncated`, `hint` and the start of `warning`.
const TRAILER_BYTES: usize = 400;
/// Enough for a UUID, a SHA-256 hash or a file's signature.
const BLOB_PREVIEW_BYTES: usize = 32;
const MAX_JSON_DEPTH: usize = 32;

#[derive(Clone, Copy)]
pub struct ResultLimits {
    pub max_row_count: usize,
    pub max_bytes: usize,
    pub max_blob_bytes: usize,
}

impl From<&Limits> for ResultLimits {
    fn from(limits: &Limits) -> Self {
        Self { max_row_count: limits.sql_rows, max_bytes: limits.sql_size.0, max_blob_bytes: limits.sql_blob.0 }
    }
}

#[derive(Clone)]
pub enum Cell<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Unsigned(u64),
    Real(f64),
    /// Not necessarily valid UTF-8.
    Text(Cow<'a, [u8]>),
    Blob(Cow<'a, [u8]>),
    /// Valid and compact.
    Json(String),
}

impl Cell<'_> {
    /// Keeps every digit of a number. Returns `None` for JSON that clients could not parse inside a result.
    pub fn parse_json(bytes: &[u8]) -> Option<Self> {
        compact_for_serde(str::from_utf8(bytes).ok()?, MAX_JSON_DEPTH).ok().map(Self::Json)
    }
}

/// How the caller can get what a result omits.
#[derive(Clone, Copy)]
pub enum Continuation {
    EditSql,
    NarrowArguments,
    /// The arguments of `list_tables`, which was called with this `offset`.
    ListTables {
        offset: u64,
    },
}

#[derive(Debug)]
pub struct ColumnNamesTooLong;

impl fmt::Display for ColumnNamesTooLong {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the columns' names are too long; select fewer, or shorten them with AS")
    }
}

/// What a server reported about a statement that succeeded.
pub struct ServerWarning {
    pub message: String,
    /// Whether the server omitted rows or shortened a value.
    pub is_truncation: bool,
}

pub struct ResultBuilder {
    pub server_warning: Option<ServerWarning>,
    limits: ResultLimits,
    json: Vec<u8>,
    /// The bytes that precede each column's value in a row.
    keys: Vec<Vec<u8>>,
    rows_offset: usize,
    row_count: usize,
    has_more_rows: bool,
    has_truncated_value: bool,
    /// The longer form of the first value, if that is a BLOB in the only column.
    single_blob: Option<Value>,
}

impl ResultBuilder {
    pub fn new(column_names: &[&str], limits: ResultLimits) -> Result<Self, ColumnNamesTooLong> {
        // The names appear in `columns`, and again in each row.
        let consume =
            |budget: usize, name: &&str| budget.checked_sub(json_escape_simd::escape(name).len() + "_2000,".len());
        column_names.iter().try_fold(limits.max_bytes / 2, consume).ok_or(ColumnNamesTooLong)?;
        let names = deduplicate_names(column_names);
        let mut json = Vec::with_capacity(4096);
        json.extend(b"{\"columns\":");
        write_json(&mut json, &names);
        json.extend(b",\"rows\":[");
        let format_key = |(index, name)| format!("{}{}:", if index == 0 { "" } else { "," }, json!(name)).into_bytes();
        Ok(Self {
            server_warning: None,
            limits: ResultLimits { max_bytes: limits.max_bytes.saturating_sub(TRAILER_BYTES), ..limits },
            keys: names.iter().enumerate().map(format_key).collect(),
            rows_offset: json.len(),
            json,
            row_count: 0,
            has_more_rows: false,
            has_truncated_value: false,
            single_blob: None,
        })
    }

    /// Returns false, and omits the row, if it exceeds a limit. `get_cell` takes each column index in order.
    pub fn push_row<'a, E>(&mut self, mut get_cell: impl FnMut(usize) -> Result<Cell<'a>, E>) -> Result<bool, E> {
        let (row_offset, had_truncated_value) = (self.json.len(), self.has_truncated_value);
        self.json.extend(if self.row_count == 0 { &b"{"[..] } else { b",{" });
        for index in 0..self.keys.len() {
            self.json.extend(&self.keys[index]);
            if self.row_count >= self.limits.max_row_count || !self.write_cell(get_cell(index)?) {
                self.json.truncate(row_offset);
                (self.has_more_rows, self.has_truncated_value) = (true, had_truncated_value);
                return Ok(false);
            }
        }
        self.json.push(b'}');
        self.row_count += 1;
        Ok(true)
    }

    /// For a next row that is too large to read.
    pub fn omit_remaining_rows(self) -> Self {
        Self { has_more_rows: true, ..self }
    }

    /// Returns false if the result is then too large. A value with no JSON form becomes an object with a `type`.
    fn write_cell(&mut self, cell: Cell) -> bool {
        let ResultLimits { max_bytes, max_blob_bytes, .. } = self.limits;
        match cell {
            Cell::Null => self.json.extend(b"null"),
            Cell::Boolean(flag) => write_json(&mut self.json, &flag),
            Cell::Integer(number) => write_json(&mut self.json, &number),
            Cell::Unsigned(number) => write_json(&mut self.json, &number),
            Cell::Json(json) => self.json.extend(json.as_bytes()),
            Cell::Real(number) if number.is_finite() => write_json(&mut self.json, &number),
            Cell::Real(number) => {
                let value = if number.is_nan() {
                    "NaN"
                } else if number > 0.0 {
                    "Inf"
                } else {
                    "-Inf"
                };
                write_json(&mut self.json, &json!({ "type": "real", "value": value }));
            }
            Cell::Text(bytes) if self.json.len() + bytes.len() > max_bytes => return false,
            Cell::Text(bytes) => match str::from_utf8(&bytes) {
                Ok(text) => json_escape_simd::escape_into(text, &mut self.json),
                Err(_) => self.write_binary(&encode_binary("text", &bytes, max_blob_bytes)),
            },
            Cell::Blob(bytes) => {
                if self.row_count == 0 && self.keys.len() == 1 {
                    // Base64 takes 4 bytes for 3; the other fields take under 100.
                    let capacity = max_bytes.saturating_sub(self.json.len() + 100) / 4 * 3;
                    self.single_blob = Some(encode_binary("blob", &bytes, max_blob_bytes.min(capacity)));
                }
                self.write_binary(&encode_binary("blob", &bytes, max_blob_bytes.min(BLOB_PREVIEW_BYTES)));
            }
        }
        self.json.len() <= max_bytes
    }

    fn write_binary(&mut self, value: &Value) {
        self.has_truncated_value |= value.get("truncated").is_some();
        write_json(&mut self.json, value);
    }

    pub fn finish(mut self, continuation: Continuation, text: &ToolText) -> String {
        let single_blob = self.single_blob.take().filter(|_| self.row_count == 1 && !self.has_more_rows);
        if let Some(blob) = &single_blob {
            self.json.truncate(self.rows_offset + "{".len() + self.keys[0].len());
            self.has_truncated_value = false;
            self.write_binary(blob);
            self.json.push(b'}');
        }
        let hints = [
            self.describe_omitted_rows(continuation, text),
            self.describe_truncation(continuation, single_blob.is_some()),
        ];
        let hint = hints.into_iter().flatten().collect::<Vec<_>>().join(" ");
        // The catalog warns about every invalid view, whether or not the list has it.
        let is_table_list = matches!(continuation, Continuation::ListTables { .. });
        let warning = self.server_warning.take().filter(|_| !is_table_list);
        self.json.extend(b"],\"truncated\":");
        write_json(
            &mut self.json,
            &(!hint.is_empty() || warning.as_ref().is_some_and(|warning| warning.is_truncation)),
        );
        if !hint.is_empty() {
            self.json.extend(b",\"hint\":");
            write_json(&mut self.json, &hint);
        }
        if let Some(warning) = warning {
            self.write_warning(&warning.message);
        }
        self.json.push(b'}');
        String::from_utf8(self.json).expect("only UTF-8 was written")
    }

    /// Shortens `message` to the space that the result has left.
    fn write_warning(&mut self, message: &str) {
        self.json.extend(b",\"warning\":");
        let max_bytes = (self.limits.max_bytes + TRAILER_BYTES).saturating_sub(self.json.len() + "}".len());
        let mut prefixes = (0..=message.len()).rev().map(|length| truncate_text(message, length));
        let prefix = prefixes.find(|prefix| json_escape_simd::escape(prefix).len() <= max_bytes);
        write_json(&mut self.json, &prefix.unwrap_or_default());
    }

    fn describe_omitted_rows(&self, continuation: Continuation, text: &ToolText) -> Option<String> {
        let (row_count, ToolText { offset_clause, table_details, .. }) = (self.row_count, text);
        self.has_more_rows.then(|| match continuation {
            Continuation::EditSql if row_count == 0 => {
                "The first row alone is too large. Select fewer columns, or parts of them with substr().".into()
            }
            Continuation::EditSql => format!(
                "More rows follow these {row_count}. Give the query an ORDER BY, and skip them with {offset_clause}; or narrow it."
            ),
            Continuation::NarrowArguments => format!("More rows follow these {row_count}. Narrow the arguments to see them."),
            Continuation::ListTables { offset } => format!(
                "More tables follow these {row_count}. Call again with offset={}; names_only=true omits the \
                 {table_details}, and `name` takes a glob.",
                offset.saturating_add(row_count.max(1) as u64)
            ),
        })
    }

    fn describe_truncation(&self, continuation: Continuation, is_single_blob: bool) -> Option<String> {
        let max_blob_bytes = self.limits.max_blob_bytes;
        self.has_truncated_value.then(|| match continuation {
            Continuation::EditSql if is_single_blob => {
                format!("At most the first {max_blob_bytes} bytes of a BLOB are shown; substr() gives the rest.")
            }
            Continuation::EditSql => format!(
                "Binary values show their size and first bytes. Select one column of one row to get up to {max_blob_bytes} bytes."
            ),
            _ => "Binary values show their size and first bytes.".into(),
        })
    }
}

/// Renames repeated names to `a_2`, `a_3`, skipping those that the query itself uses.
fn deduplicate_names(names: &[&str]) -> Vec<String> {
    let original_names: HashSet<_> = names.iter().copied().collect();
    let mut suffixes = HashMap::new();
    let make_unique = |&name: &&str| {
        let add_suffix = |suffix| match suffix {
            1 => Some(name.to_owned()),
            _ => Some(format!("{name}_{suffix}")).filter(|candidate| !original_names.contains(candidate.as_str())),
        };
        suffixes.entry(name.to_owned()).or_insert(1..).find_map(add_suffix).unwrap_or_default()
    };
    names.iter().map(make_unique).collect()
}

fn encode_binary(type_name: &str, bytes: &[u8], max_bytes: usize) -> Value {
    let prefix = &bytes[..bytes.len().min(max_bytes)];
    let mut value = json!({ "type": type_name, "bytes": bytes.len(), "base64": BASE64_STANDARD.encode(prefix) });
    if prefix.len() < bytes.len() {
        value["truncated"] = true.into();
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: ResultLimits = ResultLimits { max_row_count: 2, max_bytes: 1000, max_blob_bytes: 10_000 };
    const TEXT: ToolText = ToolText { query: "", sql_param: "", list_tables: "", table_details: "", offset_clause: "" };

    fn build_result(rows: &[Cell], continuation: Continuation) -> Value {
        let mut builder = ResultBuilder::new(&["a"], LIMITS).unwrap();
        _ = rows.iter().all(|cell| builder.push_row(|_| Ok::<_, ()>(cell.clone())).unwrap());
        let json = builder.finish(continuation, &TEXT);
        assert!(json.len() <= LIMITS.max_bytes);
        serde_json::from_str(&json).unwrap()
    }

    #[test]
    fn a_single_blob_is_limited_by_the_result_size_and_several_are_previews() {
        let get_shown_length = |rows: &[Cell]| {
            let result = build_result(rows, Continuation::EditSql);
            (
                BASE64_STANDARD.decode(result["rows"][0]["a"]["base64"].as_str().unwrap()).unwrap().len(),
                result["truncated"] == true,
            )
        };
        assert_eq!(get_shown_length(&[Cell::Blob(vec![7; 100].into())]), (100, false));
        assert_eq!(get_shown_length(&[Cell::Blob(vec![7; 100].into()), Cell::Null]), (BLOB_PREVIEW_BYTES, true));
        assert!(matches!(get_shown_length(&[Cell::Blob(vec![7; 5000].into())]), (300..600, true)));
    }

    #[test]
    fn a_warning_is_shortened_to_fit_a_full_result() {
        let mut builder = ResultBuilder::new(&["a"], LIMITS).unwrap();
        assert_eq!(builder.push_row(|_| Ok::<_, ()>(Cell::Text(vec![b'x'; 550].into()))), Ok(true));
        builder.server_warning = Some(ServerWarning { message: "é\"".repeat(170), is_truncation: false });
        let json = builder.finish(Continuation::EditSql, &TEXT);
        assert!((990..=LIMITS.max_bytes).contains(&json.len()), "{}", json.len());
        assert!(serde_json::from_str::<Value>(&json).unwrap()["warning"].as_str().unwrap().ends_with('…'));
    }

    #[test]
    fn the_next_offset_advances_even_past_an_oversized_row() {
        for (rows, expected) in
            [(vec![Cell::Null; 3], "offset=12;"), (vec![Cell::Text(vec![b'x'; 2000].into())], "offset=11;")]
        {
            let result = build_result(&rows, Continuation::ListTables { offset: 10 });
            assert!(result["hint"].as_str().unwrap().contains(expected), "{result}");
        }
    }
}
