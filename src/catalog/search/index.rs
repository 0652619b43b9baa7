//! An inverted index that ranks by BM25F, and prefers a tool that is about nothing but the query.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    hit::get_description,
    query::{Alternatives, expand_query, infer_action, join_initials, join_words},
    terms::{split_summary, split_words, stem_word, strip_deprecation},
};
use crate::{catalog::entry::Entry, protocol::truncate_text};

/// For the name, the summary, the route and the rest of the description.
const FIELD_WEIGHTS: [f32; 4] = [2.0, 3.0, 1.5, 0.4];
/// The fields that say what a tool is about.
const TOPIC_FIELD_COUNT: usize = 3;
/// BM25's `k1` and `b`.
const SATURATION: f32 = 1.5;
const LENGTH_NORMALIZATION: f32 = 0.5;
/// How much a score grows if the query covers all of a tool's topic fields.
const COVERAGE_BONUS: f32 = 1.5;
const DEPRECATED_FACTOR: f32 = 0.7;
/// A query that names no action usually asks for data.
const READ_FACTOR: f32 = 1.05;
const MAX_FIELD_BYTES: usize = 2000;

pub struct SearchIndex {
    tools: Vec<IndexedTool>,
    postings: BTreeMap<String, Vec<Posting>>,
}

struct IndexedTool {
    entry: Arc<Entry>,
    is_deprecated: bool,
}

#[derive(Clone, Copy, Default)]
struct Posting {
    tool_index: u32,
    frequency: f32,
    /// The term's fraction of the tool's topic fields.
    coverage: f32,
}

impl SearchIndex {
    /// Each tool comes with its route, such as `GET books/{id}`, which may be empty.
    pub fn new<'a>(tools: impl Iterator<Item = (&'a Arc<Entry>, &'a str)>) -> Self {
        let (mut index, mut documents) = (Self { tools: Vec::new(), postings: BTreeMap::new() }, Vec::new());
        for (entry, route) in tools {
            let description = get_description(entry);
            let remainder = strip_deprecation(&description);
            let (summary, details) = split_summary(remainder.unwrap_or(&description));
            let fields = [&entry.name, summary, &describe_route(route), details];
            documents.push(fields.map(|text| split_words(&truncate_text(text, MAX_FIELD_BYTES))));
            index.tools.push(IndexedTool { entry: entry.clone(), is_deprecated: remainder.is_some() });
        }
        let average_lengths = [0, 1, 2, 3].map(|field| {
            documents.iter().map(|fields| fields[field].len()).sum::<usize>() as f32 / documents.len() as f32
        });
        for (tool_index, fields) in documents.iter().enumerate() {
            for (term, posting) in count_terms(fields, average_lengths) {
                index.postings.entry(term).or_default().push(Posting { tool_index: tool_index as u32, ..posting });
            }
        }
        index
    }

    /// Returns up to `max_count` of the tools that pass `is_visible`, best first.
    pub fn search(&self, query: &str, max_count: usize, is_visible: impl Fn(&Entry) -> bool) -> Vec<&Arc<Entry>> {
        let mut totals = vec![(0.0, 0.0); self.tools.len()];
        let words = expand_query(query, &self.postings).into_iter().map(|word| (word, false));
        for (alternatives, is_implied) in words.chain(infer_action(query).map(|action| (action, true))) {
            for (total, (score, coverage)) in totals.iter_mut().zip(self.score_word(&alternatives)) {
                // An implied action ranks the hits, and adds none.
                if !is_implied || total.0 > 0.0 {
                    *total = (total.0 + score, total.1 + coverage);
                }
            }
        }
        let is_named = |tool: &IndexedTool| tool.entry.name.eq_ignore_ascii_case(query.trim());
        let rank_tool = |(tool, (score, coverage)): (&IndexedTool, (f32, f32))| {
            let factor = (1.0 + COVERAGE_BONUS * coverage.min(1.0))
                * if tool.is_deprecated { DEPRECATED_FACTOR } else { 1.0 }
                * if tool.entry.is_write() { 1.0 } else { READ_FACTOR };
            if is_named(tool) { f32::MAX } else { score * factor }
        };
        let mut hits: Vec<_> = self.tools.iter().zip(totals).map(rank_tool).zip(0..).collect();
        hits.retain(|(score, index): &(f32, usize)| *score > 0.0 && is_visible(&self.tools[*index].entry));
        let compare = |a: &(f32, usize), b: &(f32, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        if hits.len() > max_count {
            hits.select_nth_unstable_by(max_count, compare);
            hits.truncate(max_count);
        }
        hits.sort_by(compare);
        let mut tools: Vec<_> = hits.into_iter().map(|(_, index)| &self.tools[index]).collect();
        tools.sort_by_key(|tool| tool.is_deprecated && !is_named(tool));
        tools.into_iter().map(|tool| &tool.entry).collect()
    }

    /// Returns each tool's score and coverage for one word of the query.
    fn score_word(&self, alternatives: &Alternatives) -> Vec<(f32, f32)> {
        let mut results = vec![(0.0_f32, 0.0_f32); self.tools.len()];
        for (term, weight) in alternatives {
            for posting in self.postings.get(term).into_iter().flatten() {
                let (score, coverage) = &mut results[posting.tool_index as usize];
                *score = score.max(weight * posting.frequency / (SATURATION + posting.frequency));
                *coverage += weight * posting.coverage;
            }
        }
        // Counted over all alternatives, so that a rare synonym does not outweigh the word itself.
        let match_count: f32 = results.iter().map(|(score, _)| (score * 2.0).min(1.0)).sum();
        let rarity = (1.0 + (self.tools.len() as f32 - match_count + 0.5) / (match_count + 0.5)).ln();
        results.iter_mut().for_each(|(score, _)| *score *= rarity);
        results
    }
}

/// Returns the action that REST's conventions give a route, and its segments. A placeholder repeats the one before it.
fn describe_route(route: &str) -> String {
    let (method, path) = route.split_once(' ').unwrap_or_default();
    let action = match (method, path.trim_end_matches('/').ends_with('}')) {
        ("GET", false) if path.ends_with('s') => "list",
        ("POST", false) => "create",
        ("POST" | "PATCH", _) => "update",
        _ => method,
    };
    path.split('/').filter(|segment| !segment.contains('{')).fold(action.into(), |text, segment| text + " " + segment)
}

fn count_terms(fields: &[Vec<String>; 4], average_lengths: [f32; 4]) -> HashMap<String, Posting> {
    let mut terms = HashMap::<String, Posting>::new();
    let topic_field_count = fields[..TOPIC_FIELD_COUNT].iter().filter(|words| !words.is_empty()).count();
    for (field, words) in fields.iter().enumerate() {
        let relative_length = words.len() as f32 / average_lengths[field];
        let frequency = FIELD_WEIGHTS[field] / (1.0 - LENGTH_NORMALIZATION + LENGTH_NORMALIZATION * relative_length);
        let coverage = if field < TOPIC_FIELD_COUNT { 1.0 / (words.len() * topic_field_count) as f32 } else { 0.0 };
        let mut add_term = |term: String, coverage: f32| {
            let posting = terms.entry(term).or_default();
            (posting.frequency, posting.coverage) = (posting.frequency + frequency, posting.coverage + coverage);
        };
        words.iter().for_each(|word| add_term(stem_word(word), coverage));
        if field < TOPIC_FIELD_COUNT {
            for pair in words.windows(2).filter(|pair| pair.iter().all(|word| word.is_ascii())) {
                add_term(join_initials(pair), 2.0 * coverage);
                // A longer first word would make the pair a completion of that word.
                if pair[0].len() <= 2 {
                    add_term(join_words(&pair[0], &pair[1]), 2.0 * coverage);
                }
            }
        }
    }
    terms
}
