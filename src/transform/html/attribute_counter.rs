//! Estimates the attribute count of a tag that the tokenizer has not finished.
//!
//! The tokenizer compares each attribute with all earlier ones, which is quadratic, and does not expose its state.

#[derive(Clone, Copy)]
enum State {
    AfterLessThan,
    TagName,
    BeforeName,
    Name,
    AfterName,
    BeforeValue,
    DoubleQuoted,
    SingleQuoted,
    Unquoted,
}
use State::*;

const STATES: [State; 9] =
    [AfterLessThan, TagName, BeforeName, Name, AfterName, BeforeValue, DoubleQuoted, SingleQuoted, Unquoted];

/// Treats every `<` as a possible start of a tag, and stores the highest attribute count for each reachable state.
#[derive(Default)]
pub struct AttributeCounter([Option<usize>; STATES.len()]);

impl AttributeCounter {
    /// Returns an upper bound for the tag that is open at the end of `html`.
    pub fn scan_chunk(&mut self, html: &str) -> usize {
        for byte in html.bytes() {
            let mut counts = [None; STATES.len()];
            counts[AfterLessThan as usize] = (byte == b'<').then_some(0);
            for (state, count) in STATES.into_iter().zip(self.0) {
                let Some(count) = count else { continue };
                let Some(next) = get_next_state(state, byte) else { continue };
                let starts_name = matches!((state, next), (BeforeName | AfterName, Name));
                counts[next as usize] = counts[next as usize].max(Some(count + usize::from(starts_name)));
            }
            self.0 = counts;
        }
        self.0.into_iter().flatten().max().unwrap_or(0)
    }
}

/// Returns `None` at the end of the tag.
fn get_next_state(state: State, byte: u8) -> Option<State> {
    let byte = if byte.is_ascii_whitespace() { b' ' } else { byte };
    Some(match (state, byte) {
        (AfterLessThan, b'/') => AfterLessThan,
        (AfterLessThan, _) => byte.is_ascii_alphabetic().then_some(TagName)?,
        (DoubleQuoted, b'"') | (SingleQuoted, b'\'') => BeforeName,
        (DoubleQuoted | SingleQuoted, _) => state,
        (_, b'>') => return None,
        (BeforeValue, b' ') | (Name | AfterName, b'=') => BeforeValue,
        (BeforeValue, b'"') => DoubleQuoted,
        (BeforeValue, b'\'') => SingleQuoted,
        (Name | AfterName, b' ') => AfterName,
        (_, b' ') => BeforeName,
        (BeforeValue | Unquoted, _) => Unquoted,
        (_, b'/') => BeforeName,
        (TagName, _) => TagName,
        _ => Name,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_attributes_of_an_open_tag_are_counted() {
        for (html, expected) in
            [("<a b c = 1/2 d='>'e/f", 5), ("<a b c> d e", 0), ("<path d=\"M 1 2 3", 1), ("</a b c", 2), ("1 < 2 3", 0)]
        {
            assert_eq!(AttributeCounter::default().scan_chunk(html), expected, "{html}");
        }
    }
}
