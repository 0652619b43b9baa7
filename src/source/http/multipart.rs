//! Decodes file arguments, and encodes `multipart/form-data`.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use http::HeaderValue;
use serde_json::Value;

const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub struct FileArgument<'a> {
    pub filename: &'a str,
    pub bytes: Vec<u8>,
}

impl<'a> FileArgument<'a> {
    /// `value` has passed a file param's schema. An error is the rule that it breaks.
    pub fn decode(value: &'a Value) -> Result<Self, &'static str> {
        let filename = value["filename"].as_str().unwrap_or_default();
        if matches!(filename, "" | "." | "..") || filename.contains(|c: char| c.is_control() || "/\\".contains(c)) {
            return Err("needs a `filename` without a directory or control characters");
        }
        let bytes = match (value["base64"].as_str(), value["text"].as_str()) {
            (Some(encoded), None) => {
                let encoded: String = encoded.split_ascii_whitespace().collect();
                LENIENT_BASE64.decode(encoded).map_err(|_| "has a `base64` that is not valid base64")?
            }
            (None, Some(text)) => text.into(),
            _ => return Err("needs its content in exactly one of `base64` and `text`"),
        };
        Ok(Self { filename, bytes })
    }

    pub fn guess_media_type(&self) -> &'static str {
        mime_guess::from_path(self.filename).first_raw().unwrap_or("application/octet-stream")
    }
}

pub struct MultipartWriter {
    /// Random, so that no argument can contain it.
    boundary: String,
    body: Vec<u8>,
}

impl MultipartWriter {
    pub fn new() -> Self {
        Self { boundary: uuid::Uuid::new_v4().simple().to_string(), body: Vec::new() }
    }

    pub fn write_field(&mut self, name: &str, text: &str, is_json: bool) {
        let header = if is_json { "\r\nContent-Type: application/json" } else { "" };
        self.write_part(name, header, text.as_bytes());
    }

    pub fn write_file(&mut self, name: &str, file: &FileArgument) {
        let (filename, media_type) = (escape_quoted(file.filename), file.guess_media_type());
        self.write_part(name, &format!("; filename=\"{filename}\"\r\nContent-Type: {media_type}"), &file.bytes);
    }

    /// `head_suffix` continues the part's `Content-Disposition` line.
    fn write_part(&mut self, name: &str, head_suffix: &str, content: &[u8]) {
        let (boundary, name) = (&self.boundary, escape_quoted(name));
        let head = format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"{head_suffix}\r\n\r\n");
        [head.as_bytes(), content, b"\r\n"].iter().for_each(|bytes| self.body.extend_from_slice(bytes));
    }

    /// Returns the content type and the body.
    pub fn finish(mut self) -> (HeaderValue, Vec<u8>) {
        self.body.extend(format!("--{}--\r\n", self.boundary).bytes());
        let content_type = format!("multipart/form-data; boundary={}", self.boundary);
        (content_type.try_into().expect("the boundary is hexadecimal"), self.body)
    }
}

/// Percent-encodes as browsers do, and also a backslash, which some parsers take as an escape.
fn escape_quoted(text: &str) -> String {
    text.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A")
}
