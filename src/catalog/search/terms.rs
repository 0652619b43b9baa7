//! Turns text and identifiers into the terms that are indexed and searched.

use heck::ToSnakeCase;
use rust_stemmers::{Algorithm, Stemmer};

const STOP_WORDS: [&str; 24] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "for", "from", "in", "into", "is", "it", "its", "of", "on", "or",
    "s", "that", "the", "this", "to", "with",
];

/// Returns the words of `text` in lower case, without URLs and stop words. Identifiers are split.
pub fn split_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for chunk in text.split_whitespace() {
        let chunk = chunk.find("http://").or(chunk.find("https://")).map_or(chunk, |start| &chunk[..start]);
        for identifier in chunk.split(|c: char| !c.is_alphanumeric()) {
            // Splitting by case would turn `IDs` into `i` and `ds`.
            let identifier = get_acronym(identifier).unwrap_or(identifier).to_snake_case();
            for word in identifier.split('_').filter(|word| !word.is_empty() && !STOP_WORDS.contains(word)) {
                if word.is_ascii() { words.push(word.into()) } else { split_scripts(word, &mut words) }
            }
        }
    }
    words
}

/// Returns a word in capitals, such as `PRs`, without its plural ending.
pub fn get_acronym(word: &str) -> Option<&str> {
    let acronym = word.strip_suffix('s').unwrap_or(word);
    (acronym.len() > 1 && acronym.bytes().all(|byte| byte.is_ascii_uppercase())).then_some(acronym)
}

pub fn stem_word(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

/// Korean attaches particles to a word, and Chinese and Japanese have no spaces. So such text becomes its first
/// character and each pair of adjacent characters, which match without a dictionary.
fn split_scripts(word: &str, words: &mut Vec<String>) {
    let is_cjk = |c: &char| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}');
    let characters: Vec<_> = word.chars().collect();
    for run in characters.chunk_by(|a, b| is_cjk(a) == is_cjk(b)) {
        if is_cjk(&run[0]) {
            words.push(run[0].into());
            words.extend(run.windows(2).map(String::from_iter));
        } else {
            words.push(String::from_iter(run));
        }
    }
}

/// Returns the first sentence of a description, without its period, and the rest.
pub fn split_summary(description: &str) -> (&str, &str) {
    let is_sentence_end = |(index, separator): &(usize, &str)| {
        let (before, after) = (&description[..*index], &description[index + separator.len()..]);
        let is_abbreviation = before.ends_with("e.g") || before.ends_with("i.e");
        *separator != "." || (!is_abbreviation && (after.is_empty() || after.starts_with(char::is_whitespace)))
    };
    match description.match_indices(['.', '\n', '。']).find(is_sentence_end) {
        Some((index, separator)) => (&description[..index], &description[index + separator.len()..]),
        None => (description, ""),
    }
}

/// Returns the rest of a description that starts by saying that its tool is deprecated.
pub fn strip_deprecation(description: &str) -> Option<&str> {
    let rest = description.strip_prefix("Deprecated")?;
    rest.strip_prefix(['.', ':']).map(str::trim_start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_and_scripts_are_split_and_urls_are_dropped() {
        assert_eq!(
            split_words("getHTTPStatus of list-IDs [x](https://a.test/b)").join(" "),
            "get http status list id x"
        );
        assert_eq!(split_words("API키를 삭제").join(" "), "api 키 키를 삭 삭제");
    }

    #[test]
    fn a_summary_ends_at_a_sentence_and_not_inside_one() {
        assert_eq!(split_summary("Read v1.2, e.g. a book. More."), ("Read v1.2, e.g. a book", " More."));
    }
}
