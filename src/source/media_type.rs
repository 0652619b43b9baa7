//! Classifies media types.

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;

/// A subtype with one of these words is text, as in `x-amz-json-1.1` or `atom+xml`.
const TEXT_FORMATS: [&str; 15] = [
    "csv",
    "graphql",
    "javascript",
    "json",
    "json5",
    "jsonl",
    "jsonlines",
    "markdown",
    "ndjson",
    "sql",
    "toml",
    "tsv",
    "urlencoded",
    "xml",
    "yaml",
];
/// Names that servers use, and that the WHATWG Encoding Standard lacks.
const CHARSET_ALIASES: [(&str, &str); 6] = [
    ("949", "euc-kr"),
    ("932", "shift_jis"),
    ("936", "gbk"),
    ("950", "big5"),
    ("874", "windows-874"),
    ("latin-1", "latin1"),
];

pub struct MediaType(Mime);

impl MediaType {
    /// Invalid parameters are ignored. A missing or invalid type is `text/plain`.
    pub fn parse(text: &str) -> Self {
        let parse_essence = |_| text.split([';', ',']).next().unwrap_or_default().trim().parse();
        Self(text.parse().or_else(parse_essence).unwrap_or(mime::TEXT_PLAIN))
    }

    /// In lower case, without parameters.
    pub fn get_essence(&self) -> &str {
        self.0.essence_str()
    }

    pub fn is_json(&self) -> bool {
        self.0.subtype() == mime::JSON || self.0.suffix() == Some(mime::JSON)
    }

    pub fn is_text(&self) -> bool {
        let words = || self.get_essence().split(['/', '+', '-', '.']);
        self.is_json() || self.0.type_() == mime::TEXT || words().any(|word| TEXT_FORMATS.contains(&word))
    }

    pub fn get_encoding(&self) -> &'static Encoding {
        let Some(charset) = self.0.get_param(mime::CHARSET) else { return UTF_8 };
        let alias = || CHARSET_ALIASES.iter().find(|(suffix, _)| charset.as_str().ends_with(suffix));
        let find_encoding = |label: &str| Encoding::for_label(label.as_bytes());
        find_encoding(charset.as_str()).or_else(|| find_encoding(alias()?.1)).unwrap_or(UTF_8)
    }
}

/// Recognizes the four formats that MCP clients display.
pub fn detect_image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_formats_are_recognized_by_whole_words() {
        for text in ["Application/JSONL", "application/x-amz-json-1.1", "image/svg+xml", "application/csv;;", ""] {
            assert!(MediaType::parse(text).is_text(), "{text}");
        }
        for text in ["application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "application/x-sqlite3"] {
            assert!(!MediaType::parse(text).is_text(), "{text}");
        }
    }

    #[test]
    fn code_page_names_select_their_encoding() {
        for (charset, expected) in [("CP949", "EUC-KR"), ("\"ms932\"", "Shift_JIS"), ("utf8mb4", "UTF-8")] {
            assert_eq!(MediaType::parse(&format!("text/plain; charset={charset}")).get_encoding().name(), expected);
        }
    }
}
