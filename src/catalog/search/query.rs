//! Expands the words of a query to the indexed terms that they may mean.

use std::{collections::BTreeMap, ops::Bound};

use indexmap::IndexSet;

use super::{
    synonyms::iter_synonyms,
    terms::{get_acronym, split_words, stem_word},
};

const MAX_WORD_COUNT: usize = 48;
const SYNONYM_WEIGHT: f32 = 0.7;
/// For an abbreviation and its word, such as `org` and `organization`.
const PREFIX_WEIGHT: f32 = 0.6;
const IMPLIED_ACTION_WEIGHT: f32 = 0.6;
const MIN_PREFIX_BYTES: usize = 3;
const MAX_COMPLETION_COUNT: usize = 8;

/// The alternative terms for one word, each with its weight. A tool scores by its best one.
pub type Alternatives = Vec<(String, f32)>;

/// The term under which two adjacent words are indexed. A query's `rerun` thereby finds `re-run`.
pub fn join_words(first: &str, second: &str) -> String {
    stem_word(&format!("{first}{second}"))
}

/// The term under which the initials of adjacent words are indexed. It is in capitals, so that no word equals it.
pub fn join_initials(words: &[String]) -> String {
    words.iter().filter_map(|word| word.chars().next()).flat_map(char::to_uppercase).collect()
}

pub fn expand_query<T>(query: &str, vocabulary: &BTreeMap<String, T>) -> Vec<Alternatives> {
    let acronyms: Vec<_> = query.split(|c: char| !c.is_alphanumeric()).filter_map(get_acronym).collect();
    let words: IndexSet<_> = split_words(query).into_iter().take(MAX_WORD_COUNT).collect();
    let expand_word = |word: &String| {
        let term = stem_word(word);
        let mut alternatives: Alternatives = iter_synonyms(&term).map(|term| (term.into(), SYNONYM_WEIGHT)).collect();
        if alternatives.is_empty() && term.is_ascii() && term.len() >= MIN_PREFIX_BYTES {
            let later_terms = vocabulary.range::<str, _>((Bound::Excluded(term.as_str()), Bound::Unbounded));
            let completions = later_terms.map(|(other, _)| other.as_str()).take_while(|other| other.starts_with(&term));
            let abbreviations = (MIN_PREFIX_BYTES..term.len().saturating_sub(2)).map(|length| &term[..length]);
            let related = completions.take(MAX_COMPLETION_COUNT).chain(abbreviations.take(3));
            alternatives.extend(related.map(|other| (other.into(), PREFIX_WEIGHT)));
        }
        let acronym = acronyms.iter().find(|acronym| acronym.eq_ignore_ascii_case(word));
        alternatives.extend(acronym.map(|acronym| (acronym.to_string(), SYNONYM_WEIGHT)));
        alternatives.push((term, 1.0));
        alternatives
    };
    words.iter().map(expand_word).collect()
}

/// For an English query without a known verb: "fork a repository" creates a fork, and "unpaid invoices" is a list.
pub fn infer_action(query: &str) -> Option<Alternatives> {
    let words: Vec<_> = query.split_whitespace().map(str::to_lowercase).collect();
    if iter_synonyms(&stem_word(words.first()?)).count() > 0 {
        return None;
    }
    let is_verb_phrase = words.get(1).is_some_and(|word| ["a", "an", "the", "on"].contains(&word.as_str()));
    let is_plural = words.last().is_some_and(|word| word.ends_with('s') && !word.ends_with("ss"));
    let action = if is_verb_phrase { Some("create") } else { is_plural.then_some("list") };
    Some(vec![(stem_word(action?), IMPLIED_ACTION_WEIGHT)])
}
