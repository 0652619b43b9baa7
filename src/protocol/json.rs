//! Checks and compacts JSON text in one pass, without building a tree.
//!
//! Key order, repeated keys and number literals are preserved. Whitespace is removed, as is every
//! escape that JSON does not require, because `\uXXXX` costs several times the tokens of the character.

use std::fmt;

use wide::u8x16;

#[derive(Debug, PartialEq)]
pub enum JsonError {
    TooDeep { limit: usize },
    Truncated,
    Syntax { at: usize, expected: &'static str },
}

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooDeep { limit } => write!(f, "it is nested deeper than the limit of {limit} levels"),
            Self::Truncated => write!(f, "it ends too early"),
            Self::Syntax { at, expected } => write!(f, "expected {expected} at byte {at}"),
        }
    }
}

/// How to handle an unpaired surrogate, which UTF-8 cannot encode.
#[derive(Clone, Copy, PartialEq)]
pub enum LoneSurrogate {
    Refuse,
    /// With U+FFFD: an emoji that an API truncated should not invalidate the response.
    Replace,
}

/// The number of string bytes that one SIMD step checks and copies.
const CHUNK_SIZE: usize = 16;

pub fn compact(text: &str, max_depth: usize, surrogate_policy: LoneSurrogate) -> Result<String, JsonError> {
    // The compact form is never longer.
    let mut output = vec![0; text.len()];
    let mut scanner =
        Scanner { input: text.as_bytes(), index: 0, output: &mut output, output_len: 0, surrogate_policy };
    scanner.scan_document(max_depth)?;
    let output_len = scanner.output_len;
    output.truncate(output_len);
    Ok(String::from_utf8(output).expect("only whole characters were written"))
}

/// Every method is inlined, so that the positions stay in registers.
struct Scanner<'a> {
    input: &'a [u8],
    index: usize,
    output: &'a mut [u8],
    output_len: usize,
    surrogate_policy: LoneSurrogate,
}

impl Scanner<'_> {
    #[inline(always)]
    fn scan_document(&mut self, max_depth: usize) -> Result<(), JsonError> {
        let (mut closers, mut expects_key) = (Vec::new(), false);
        loop {
            match self.skip_whitespace() {
                Some(b'"') => self.scan_string()?,
                _ if expects_key => return Err(self.build_error("a quoted key")),
                Some(b'-' | b'0'..=b'9') => self.scan_number()?,
                Some(b't') => self.scan_literal(b"true")?,
                Some(b'f') => self.scan_literal(b"false")?,
                Some(b'n') => self.scan_literal(b"null")?,
                Some(opener @ (b'{' | b'[')) => {
                    if closers.len() == max_depth {
                        return Err(JsonError::TooDeep { limit: max_depth });
                    }
                    let closer = if opener == b'{' { b'}' } else { b']' };
                    self.copy_byte(opener);
                    if self.skip_whitespace() != Some(closer) {
                        closers.push(closer);
                        expects_key = closer == b'}';
                        continue;
                    }
                    self.copy_byte(closer);
                }
                _ => return Err(self.build_error("a value")),
            }
            if expects_key {
                if self.skip_whitespace() != Some(b':') {
                    return Err(self.build_error("a colon"));
                }
                self.copy_byte(b':');
                expects_key = false;
            } else if let Some(closer) = self.advance_past_comma(&mut closers)? {
                expects_key = closer == b'}';
            } else {
                return Ok(());
            }
        }
    }

    /// Copies the brackets and comma after a value. Returns the enclosing closing bracket, or `None` at the end.
    #[inline(always)]
    fn advance_past_comma(&mut self, closers: &mut Vec<u8>) -> Result<Option<u8>, JsonError> {
        loop {
            match (self.skip_whitespace(), closers.last()) {
                (Some(b','), Some(&closer)) => {
                    self.copy_byte(b',');
                    return Ok(Some(closer));
                }
                (Some(byte), Some(&closer)) if byte == closer => {
                    self.copy_byte(closer);
                    closers.pop();
                }
                (None, None) => return Ok(None),
                (_, None) => return Err(self.build_error("the end")),
                _ => return Err(self.build_error("a comma or a closing bracket")),
            }
        }
    }

    /// Returns the first byte after the whitespace, without consuming it.
    #[inline(always)]
    fn skip_whitespace(&mut self) -> Option<u8> {
        loop {
            match self.peek_byte()? {
                byte if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') => return Some(byte),
                _ => self.index += 1,
            }
        }
    }

    #[inline(always)]
    fn scan_string(&mut self) -> Result<(), JsonError> {
        self.copy_byte(b'"');
        loop {
            self.copy_unescaped_chunks();
            match self.peek_byte() {
                Some(b'"') => {
                    self.copy_byte(b'"');
                    return Ok(());
                }
                Some(b'\\') => self.scan_escape()?,
                Some(byte @ b' '..) => self.copy_byte(byte),
                _ => return Err(self.build_error("an escape for a control character")),
            }
        }
    }

    /// Stops at a quote, backslash or control character, or near the end of the input.
    #[inline(always)]
    fn copy_unescaped_chunks(&mut self) {
        while let Some(chunk) = self.input[self.index..].first_chunk::<CHUNK_SIZE>() {
            // Bytes copied beyond the first special character are overwritten later.
            self.output[self.output_len..][..CHUNK_SIZE].copy_from_slice(chunk);
            let bytes = u8x16::from(*chunk);
            let match_byte = |bytes: u8x16, expected| bytes.simd_eq(u8x16::splat(expected));
            let special_mask =
                (match_byte(bytes, b'"') | match_byte(bytes, b'\\') | match_byte(bytes & u8x16::splat(!0x1f), 0))
                    .to_bitmask();
            if special_mask != 0 {
                let unescaped_len = special_mask.trailing_zeros() as usize;
                (self.index, self.output_len) = (self.index + unescaped_len, self.output_len + unescaped_len);
                return;
            }
            (self.index, self.output_len) = (self.index + CHUNK_SIZE, self.output_len + CHUNK_SIZE);
        }
    }

    #[inline(always)]
    fn scan_escape(&mut self) -> Result<(), JsonError> {
        match self.input.get(self.index + 1) {
            Some(b'/') => {
                self.index += 1;
                self.copy_byte(b'/');
            }
            Some(b'u') => {
                while self.input[self.index..].starts_with(b"\\u") {
                    self.scan_unicode_escape()?;
                }
            }
            Some(&letter @ (b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't')) => self.copy_bytes(&[b'\\', letter]),
            _ => {
                self.index += 1;
                return Err(self.build_error("a valid escape"));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn scan_unicode_escape(&mut self) -> Result<(), JsonError> {
        let rest = &self.input[self.index..];
        let Some((sequence, first)) =
            rest.first_chunk().and_then(|sequence| Some((sequence, parse_code_unit(sequence)?)))
        else {
            return Err(self.build_error("four hex digits"));
        };
        let decode_pair = || char::decode_utf16([first, parse_code_unit(rest[6..].first_chunk()?)?]).next()?.ok();
        let character = match char::from_u32(first.into()).or_else(decode_pair) {
            Some('\0'..' ') => {
                self.copy_bytes(sequence);
                return Ok(());
            }
            Some(character @ ('"' | '\\')) => {
                self.output[self.output_len] = b'\\';
                self.output_len += 1;
                character
            }
            Some(character) => character,
            None if self.surrogate_policy == LoneSurrogate::Replace => char::REPLACEMENT_CHARACTER,
            None => return Err(self.build_error("both halves of a surrogate pair")),
        };
        self.index += 6 * character.len_utf16();
        self.output_len += character.encode_utf8(&mut self.output[self.output_len..][..4]).len();
        Ok(())
    }

    #[inline(always)]
    fn scan_number(&mut self) -> Result<(), JsonError> {
        self.copy_byte_if(|byte| byte == b'-');
        if !self.copy_byte_if(|byte| byte == b'0') {
            self.scan_digits()?;
        }
        if self.copy_byte_if(|byte| byte == b'.') {
            self.scan_digits()?;
        }
        if self.copy_byte_if(|byte| matches!(byte, b'e' | b'E')) {
            self.copy_byte_if(|byte| matches!(byte, b'+' | b'-'));
            self.scan_digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn scan_digits(&mut self) -> Result<(), JsonError> {
        let start = self.index;
        while self.copy_byte_if(|byte| byte.is_ascii_digit()) {}
        if self.index == start { Err(self.build_error("a digit")) } else { Ok(()) }
    }

    #[inline(always)]
    fn scan_literal<const N: usize>(&mut self, literal: &[u8; N]) -> Result<(), JsonError> {
        if self.input[self.index..].first_chunk() != Some(literal) {
            return Err(self.build_error("a value"));
        }
        self.copy_bytes(literal);
        Ok(())
    }

    #[inline(always)]
    fn copy_byte_if(&mut self, predicate: impl Fn(u8) -> bool) -> bool {
        self.peek_byte().filter(|byte| predicate(*byte)).map(|byte| self.copy_byte(byte)).is_some()
    }

    /// Consumes `byte`, which must be the next input byte, and appends it to the output.
    #[inline(always)]
    fn copy_byte(&mut self, byte: u8) {
        self.output[self.output_len] = byte;
        (self.index, self.output_len) = (self.index + 1, self.output_len + 1);
    }

    #[inline(always)]
    fn copy_bytes<const N: usize>(&mut self, bytes: &[u8; N]) {
        self.output[self.output_len..][..N].copy_from_slice(bytes);
        (self.index, self.output_len) = (self.index + N, self.output_len + N);
    }

    #[inline(always)]
    fn peek_byte(&self) -> Option<u8> {
        self.input.get(self.index).copied()
    }

    #[inline(always)]
    fn build_error(&self, expected: &'static str) -> JsonError {
        if self.index >= self.input.len() {
            JsonError::Truncated
        } else {
            JsonError::Syntax { at: self.index, expected }
        }
    }
}

/// The value of `\uXXXX`. A table has no branches to mispredict, which a mix of digits and letters would cause.
#[inline(always)]
fn parse_code_unit(sequence: &[u8; 6]) -> Option<u16> {
    static HEX_VALUES: [i8; 256] = {
        let (mut values, mut byte) = ([-1; 256], 0u8);
        while byte < 128 {
            if let Some(value) = (byte as char).to_digit(16) {
                values[byte as usize] = value as i8;
            }
            byte += 1;
        }
        values
    };
    let [b'\\', b'u', a, b, c, d] = *sequence else { return None };
    let parse_digit = |byte: u8| i32::from(HEX_VALUES[usize::from(byte)]);
    u16::try_from(parse_digit(a) << 12 | parse_digit(b) << 8 | parse_digit(c) << 4 | parse_digit(d)).ok()
}

/// Parses untrusted `text`, nested at most `max_depth` levels.
pub fn parse<T: serde::de::DeserializeOwned>(text: &str, max_depth: usize) -> Result<T, String> {
    let text = compact_for_serde(text, max_depth)?;
    serde_json::from_str(&text).map_err(|error| error.to_string())
}

/// Compacts `text`, and rejects what `serde_json` would reinterpret.
pub fn compact_for_serde(text: &str, max_depth: usize) -> Result<String, String> {
    // serde_json would replace an object that starts with this key by the JSON that its value encodes.
    const PRIVATE_KEY: &str = "{\"$serde_json::private::";
    let text = compact(text, max_depth, LoneSurrogate::Refuse).map_err(|error| error.to_string())?;
    if text.contains(PRIVATE_KEY) {
        return Err("keys that start with $serde_json::private:: are reserved".into());
    }
    Ok(text)
}

#[cfg(test)]
pub mod tests {
    use serde_json::Value;

    use super::*;

    /// One of `samples` with a few byte ranges removed, duplicated or replaced.
    pub fn mutate_sample(random: &mut fastrand::Rng, samples: &[&str]) -> Vec<u8> {
        let mut bytes = random.choice(samples).unwrap().as_bytes().to_vec();
        for _ in 0..random.usize(..4) {
            let start = random.usize(..=bytes.len());
            let end = bytes.len().min(start + random.usize(..4));
            let replacement = match random.u8(..4) {
                0 => vec![],
                1 => bytes[start..end].repeat(2),
                2 => vec![random.u8(..)],
                _ => vec![*random.choice(b"{}[]\",:\\ud8-0.e \n").unwrap()],
            };
            bytes.splice(start..end, replacement);
        }
        bytes
    }

    #[test]
    fn literals_are_preserved_and_unnecessary_escapes_are_removed() {
        let text = " {\"z\" : {} ,\n\"a\":[1.50,1E3,-0,123456789012345678901234567890],\t\"s\":\"\\ud55c\\/\\ud83c\\udfa7\\u0022\\u0001\\n\"} ";
        let expected = r#"{"z":{},"a":[1.50,1E3,-0,123456789012345678901234567890],"s":"한/🎧\"\u0001\n"}"#;
        assert_eq!(compact(text, 64, LoneSurrogate::Refuse).unwrap(), expected);
    }

    #[test]
    fn an_unpaired_surrogate_is_rejected_or_replaced() {
        let text = r#""\ud83c\u0041\udfa7""#;
        assert!(compact(text, 64, LoneSurrogate::Refuse).is_err());
        assert_eq!(compact(text, 64, LoneSurrogate::Replace).unwrap(), "\"\u{fffd}A\u{fffd}\"");
    }

    #[test]
    fn the_depth_limit_is_exact() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(compact(&nested(64), 64, LoneSurrogate::Refuse).is_ok());
        assert_eq!(compact(&nested(65), 64, LoneSurrogate::Refuse), Err(JsonError::TooDeep { limit: 64 }));
    }

    #[test]
    fn agrees_with_serde_json_on_mutated_text() {
        let samples = [
            r#"{"a": [1, -2.5e+3, 0.1, true, false, null], "long key with 한글": {"b": "\u00e9\ud83c\udfa7\/\\\"\n"}}"#,
            r#"[[], {}, "", "0123456789abcdef0123456789", [{"x": 0}]]"#,
            "12",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted_count = 0;
        for _ in 0..30_000 {
            let Ok(text) = String::from_utf8(mutate_sample(&mut random, &samples)) else { continue };
            match (compact(&text, 64, LoneSurrogate::Refuse), serde_json::from_str::<Value>(&text)) {
                (Ok(actual), Ok(expected)) => {
                    assert_eq!(serde_json::from_str::<Value>(&actual).unwrap(), expected, "{text}");
                    assert!(actual.len() <= text.len() && !actual.contains('\n'), "{text}");
                    accepted_count += 1;
                }
                (Err(_), Err(_)) => {}
                (Ok(_), Err(error)) if error.to_string().contains("out of range") => {}
                (actual, expected) => panic!("{text}: {actual:?} but {expected:?}"),
            }
        }
        assert!(accepted_count > 5_000);
    }
}
