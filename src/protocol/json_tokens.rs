//! Questions about valid JSON text that need no tree.

use std::{borrow::Cow, iter, ops::Range};

use super::json_scanner::scan_string;

/// The digit count of 2^53, above which JavaScript rounds integers.
const MAX_SAFE_INTEGER_DIGITS: usize = 16;
const MAX_SAFE_INTEGER: u64 = 1 << 53;
/// Upper estimates for a `serde_json::Value` in a container that has doubled its capacity, and for a container's
/// smallest allocation.
const VALUE_BYTES: usize = 160;
const CONTAINER_BYTES: usize = 320;
/// In text this short, counting the punctuation inside strings too is cheaper than finding the strings.
const MAX_UNTOKENIZED_BYTES: usize = 512;

/// Yields the byte range of each string, each number, and each other byte.
fn iter_tokens(json: &str) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut end) = (json.as_bytes(), 0);
    iter::from_fn(move || {
        let start = end;
        end += 1;
        match bytes.get(start)? {
            b'"' => end = scan_string(bytes, start).end,
            b'-' | b'0'..=b'9' => {
                let is_number_byte = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-');
                end += bytes[end..].iter().take_while(is_number_byte).count();
            }
            _ => {}
        }
        Some(start..end)
    })
}

fn iter_numbers(json: &str) -> impl Iterator<Item = Range<usize>> {
    iter_tokens(json).filter(|token| matches!(json.as_bytes()[token.start], b'-' | b'0'..=b'9'))
}

/// Returns an upper estimate of the memory that `json` takes as a `serde_json::Value`.
pub fn estimate_tree_bytes(json: &str) -> usize {
    let estimate_byte = |byte: &u8| match byte {
        b'[' | b'{' => CONTAINER_BYTES + VALUE_BYTES,
        b',' | b':' => VALUE_BYTES,
        _ => 0,
    };
    if json.len() <= MAX_UNTOKENIZED_BYTES {
        return json.len() + json.as_bytes().iter().map(estimate_byte).sum::<usize>();
    }
    let estimate_token = |token: Range<usize>| match &json.as_bytes()[token] {
        // Argument coercion may parse such a string.
        string @ [b'"', b'[' | b'{', ..] => string.iter().map(estimate_byte).sum(),
        token => estimate_byte(&token[0]),
    };
    json.len() + iter_tokens(json).map(estimate_token).sum::<usize>()
}

/// Whether parsing `json` and serializing it again would change the value of a number.
pub fn has_inexact_number(json: &str) -> bool {
    iter_numbers(json).map(|token| &json[token]).any(|number| {
        let is_exact_integer = || number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
        let is_exact_float = || {
            let float = number.parse::<f64>().unwrap_or_default();
            get_significant_digits(&format!("{float:e}")) == get_significant_digits(number)
        };
        !is_exact_integer() && !is_exact_float()
    })
}

fn get_significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').into()
}

/// Turns each integer beyond ±2^53 into a string.
pub fn quote_unsafe_integers(json: &str) -> Cow<'_, str> {
    if !has_long_digit_run(json.as_bytes()) {
        return json.into();
    }
    let is_unsafe = |token: &Range<usize>| {
        let digits = json[token.clone()].trim_start_matches('-');
        digits.bytes().all(|byte| byte.is_ascii_digit()) && !digits.parse().is_ok_and(|n: u64| n <= MAX_SAFE_INTEGER)
    };
    let (mut output, mut copied_end) = (String::new(), 0);
    for token in iter_numbers(json).filter(is_unsafe) {
        output.extend([&json[copied_end..token.start], "\"", &json[token.clone()], "\""]);
        copied_end = token.end;
    }
    if copied_end == 0 { json.into() } else { (output + &json[copied_end..]).into() }
}

/// Any run of 16 digits contains an aligned block of 8, so most text is rejected a block at a time.
fn has_long_digit_run(bytes: &[u8]) -> bool {
    const BLOCK_BYTES: usize = MAX_SAFE_INTEGER_DIGITS / 2;
    let (blocks, _) = bytes.as_chunks::<BLOCK_BYTES>();
    blocks.iter().enumerate().any(|(index, block)| {
        let count_digits =
            |bytes: &mut dyn Iterator<Item = &u8>| bytes.take_while(|byte| byte.is_ascii_digit()).count();
        let (before, after) = bytes.split_at(index * BLOCK_BYTES);
        u64::from_ne_bytes(*block) & 0xf0f0_f0f0_f0f0_f0f0 == 0x3030_3030_3030_3030
            && count_digits(&mut before.iter().rev().take(BLOCK_BYTES))
                + count_digits(&mut after.iter().take(MAX_SAFE_INTEGER_DIGITS))
                >= MAX_SAFE_INTEGER_DIGITS
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_integers_beyond_2_to_the_53_are_quoted_at_any_alignment() {
        for padding in (0..20).map(|length| "x".repeat(length)) {
            let wrap = |number: &str| format!(r#"["{padding}\"",{number}]"#);
            for number in ["9007199254740993", "-9007199254740993", "123456789012345678901234567890"] {
                assert_eq!(quote_unsafe_integers(&wrap(number)), wrap(&format!("\"{number}\"")));
            }
            for value in ["9007199254740992", "0.12345678901234567890", "12345678901234567e1", "\"9007199254740993\""] {
                assert_eq!(quote_unsafe_integers(&wrap(value)), wrap(value));
            }
        }
    }

    #[test]
    fn a_number_is_inexact_if_a_round_trip_changes_its_value() {
        for json in ["1234567890123456.78", "[90071992547409.91]", "1e-400", "18446744073709551617"] {
            assert!(has_inexact_number(json), "{json}");
        }
        for json in
            ["0.30000000000000004", "-1.50", "6.02E23", "0.0", "18446744073709551615", "\"1234567890123456.78\""]
        {
            assert!(!has_inexact_number(json), "{json}");
        }
    }

    #[test]
    fn the_estimate_counts_structure_and_coercible_strings_but_not_prose() {
        let nested = "[[[0]]],".repeat(100);
        assert!(estimate_tree_bytes(&format!("[{nested}0]")) > 300 * 4 * size_of::<serde_json::Value>());
        assert!(estimate_tree_bytes(&format!("\"[{nested}0]\"")) > 300 * 4 * size_of::<serde_json::Value>());
        assert_eq!(estimate_tree_bytes(&format!("\"a{nested}\"")), nested.len() + 3);
    }
}
