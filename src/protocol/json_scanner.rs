//! Finds the values in JSON text that is already known to be valid and compact.

use std::borrow::Cow;

use wide::u8x16;

const BLOCK_BYTES: usize = 16;

pub struct Token {
    pub end: usize,
    /// Nesting levels of an array or object.
    pub depth: usize,
    /// Whether a string contains a backslash.
    pub has_escapes: bool,
}

#[inline]
pub fn scan_value(json: &[u8], start: usize) -> Token {
    match json[start] {
        b'"' => scan_string(json, start),
        b'[' | b'{' => scan_container(json, start),
        _ => {
            let length = json[start..].iter().position(|byte| matches!(byte, b',' | b']' | b'}'));
            Token { end: length.map_or(json.len(), |length| start + length), depth: 0, has_escapes: false }
        }
    }
}

/// Pads with zeros past the end of `json`.
#[inline(always)]
fn load_block(json: &[u8], offset: usize) -> u8x16 {
    let rest = &json[offset..];
    let pad = || {
        let mut block = [0; BLOCK_BYTES];
        block[..rest.len()].copy_from_slice(rest);
        block
    };
    u8x16::from(rest.first_chunk::<BLOCK_BYTES>().copied().unwrap_or_else(pad))
}

#[inline(always)]
fn match_byte(block: u8x16, byte: u8) -> u8x16 {
    block.simd_eq(u8x16::splat(byte))
}

#[inline]
pub fn scan_string(json: &[u8], start: usize) -> Token {
    let (mut offset, mut has_escapes) = (start + 1, false);
    loop {
        let block = load_block(json, offset);
        let mask = (match_byte(block, b'"') | match_byte(block, b'\\')).to_bitmask();
        if mask == 0 {
            offset += BLOCK_BYTES;
            continue;
        }
        offset += mask.trailing_zeros() as usize;
        if json[offset] == b'"' {
            return Token { end: offset + 1, depth: 0, has_escapes };
        }
        (offset, has_escapes) = (offset + 2, true);
    }
}

/// Returns one bit for each of the 64 bytes from `offset`: the quotes, the backslashes, and the brackets and braces.
#[inline(always)]
fn classify_bytes(json: &[u8], offset: usize) -> [u64; 3] {
    let mut masks = [0; 3];
    for index in (0..4).take_while(|index| offset + index * BLOCK_BYTES < json.len()) {
        let block = load_block(json, offset + index * BLOCK_BYTES);
        // This bit is the only difference between a square bracket and a brace.
        let folded = block | u8x16::splat(0x20);
        let matches =
            [match_byte(block, b'"'), match_byte(block, b'\\'), match_byte(folded, b'{') | match_byte(folded, b'}')];
        for (mask, matches) in masks.iter_mut().zip(matches) {
            *mask |= u64::from(matches.to_bitmask()) << (index * BLOCK_BYTES);
        }
    }
    masks
}

/// Yields the index of each set bit.
#[inline(always)]
fn iter_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(index)
    })
}

fn scan_container(json: &[u8], start: usize) -> Token {
    let (mut depth, mut max_depth, mut offset) = (0, 0, start);
    let (mut starts_in_string, mut starts_escaped) = (false, false);
    loop {
        assert!(offset < json.len(), "the input is valid JSON");
        let [quotes, backslashes, brackets] = classify_bytes(json, offset);
        // A backslash escapes the next byte, unless it is escaped itself.
        let escape_next = |escaped: u128, index: usize| escaped | (!escaped & 1 << index) << 1;
        let escaped = iter_bits(backslashes).fold(starts_escaped.into(), escape_next);
        // A byte is in a string if an odd number of quotes precede it.
        let parity = [1, 2, 4, 8, 16, 32].iter().fold(quotes & !(escaped as u64), |bits, shift| bits ^ bits << shift);
        let in_string = if starts_in_string { !parity } else { parity };
        for index in iter_bits(brackets & !in_string) {
            match json[offset + index] {
                b'[' | b'{' => {
                    depth += 1;
                    max_depth = max_depth.max(depth);
                }
                _ if depth == 1 => return Token { end: offset + index + 1, depth: max_depth, has_escapes: false },
                _ => depth -= 1,
            }
        }
        (offset, starts_in_string, starts_escaped) = (offset + 64, in_string >> 63 == 1, escaped >> 64 == 1);
    }
}

/// An item of an array, or a member of an object.
#[derive(Clone, Copy)]
pub struct Child<'a> {
    /// With the key of a member.
    pub text: &'a str,
    pub value: &'a str,
    is_key_escaped: bool,
}

impl<'a> Child<'a> {
    /// Returns the quoted key and its colon, or the empty string for an item.
    pub fn get_prefix(&self) -> &'a str {
        &self.text[..self.text.len() - self.value.len()]
    }

    #[inline]
    pub fn get_key(&self) -> Cow<'a, str> {
        let prefix = self.get_prefix();
        if self.is_key_escaped {
            return serde_json::from_str(&prefix[..prefix.len() - 1]).map(Cow::Owned).unwrap_or_default();
        }
        prefix.get(1..prefix.len().saturating_sub(2)).unwrap_or_default().into()
    }
}

/// A scalar has no children.
#[inline]
pub fn iter_children(json: &str) -> impl Iterator<Item = Child<'_>> {
    let (bytes, is_object) = (json.as_bytes(), json.starts_with('{'));
    let mut start = if is_object || json.starts_with('[') { 1 } else { json.len() };
    std::iter::from_fn(move || {
        if start + 1 >= json.len() {
            return None;
        }
        let key = is_object.then(|| scan_string(bytes, start));
        let value_start = key.as_ref().map_or(start, |key| key.end + 1);
        let end = scan_value(bytes, value_start).end;
        let (text, value) = (&json[start..end], &json[value_start..end]);
        start = end + 1;
        Some(Child { text, value, is_key_escaped: key.is_some_and(|key| key.has_escapes) })
    })
}

/// Returns the offset of `part`, which is a slice of `json`.
pub fn get_position(json: &str, part: &str) -> usize {
    part.as_ptr().addr() - json.as_ptr().addr()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn generate_value(random: &mut fastrand::Rng, depth: usize) -> Value {
        let generate_text = |random: &mut fastrand::Rng| -> String {
            (0..random.usize(..24))
                .map(|_| random.choice("\\\"[]{},:a한\n".chars().collect::<Vec<_>>()).unwrap())
                .collect()
        };
        match random.usize(..if depth == 0 { 3 } else { 5 }) {
            0 => Value::Null,
            1 => random.i32(..).into(),
            2 => generate_text(random).into(),
            3 => (0..random.usize(..5)).map(|_| generate_value(random, depth - 1)).collect(),
            _ => (0..random.usize(..5)).map(|_| (generate_text(random), generate_value(random, depth - 1))).collect(),
        }
    }

    /// Returns the depth of `value`.
    fn assert_children_match(json: &str, value: &Value) -> usize {
        let children: Vec<(&str, &Value)> = match value {
            Value::Array(items) => items.iter().map(|item| ("", item)).collect(),
            Value::Object(members) => members.iter().map(|(key, member)| (key.as_str(), member)).collect(),
            _ => Vec::new(),
        };
        assert_eq!((json, iter_children(json).count()), (value.to_string().as_str(), children.len()));
        let child_depths = iter_children(json).zip(children).map(|(child, (key, expected))| {
            assert_eq!(child.get_key(), key);
            assert_children_match(child.value, expected)
        });
        let depth = child_depths.max().unwrap_or(0) + usize::from(value.is_array() || value.is_object());
        let token = scan_value(json.as_bytes(), 0);
        assert_eq!((token.end, token.depth), (json.len(), depth));
        depth
    }

    #[test]
    fn children_are_those_that_serde_json_wrote() {
        let mut random = fastrand::Rng::with_seed(18);
        for _ in 0..3000 {
            let value = generate_value(&mut random, 4);
            assert_children_match(&value.to_string(), &value);
        }
    }
}
