//! Compiles and runs regular expressions with jq's flags, within the run's limits.

use std::{cell::RefCell, collections::VecDeque, rc::Rc};

use jaq_core::Error;
use regex_automata::{Input, meta, util::captures::Captures};
use regex_syntax::hir::{Hir, HirKind};

use super::value::{Text, Value, ValueResult};
use crate::transform::guard::{
    Reservation, check_before_library_call, count_step, get_available_bytes, require_memory,
};

const MAX_CACHED_COUNT: usize = 16;
const LAZY_DFA_BYTES: usize = 128 << 10;
/// One search cannot be interrupted. Its worst case is proportional to this product of pattern size and text length.
const MAX_SEARCH_COST: usize = 1 << 28;

/// The regular expressions that a run used last, with their pattern and flags.
#[derive(Default)]
pub struct RegexCache(RefCell<VecDeque<(Value, Value, Rc<Regex>)>>);

impl RegexCache {
    pub fn get_or_compile(&self, pattern: Value, flags: Value) -> ValueResult<Rc<Regex>> {
        let mut entries = self.0.borrow_mut();
        if let Some((.., regex)) = entries.iter().find(|entry| entry.0 == pattern && entry.1 == flags) {
            return Ok(regex.clone());
        }
        entries.truncate(MAX_CACHED_COUNT - 1);
        let flag_letters: &str = if flags == Value::Null { "" } else { flags.require_text()? };
        let regex = Rc::new(Regex::compile(pattern.require_text()?, flag_letters)?);
        entries.push_front((pattern, flags, regex.clone()));
        Ok(regex)
    }
}

pub struct Regex {
    engine: meta::Regex,
    position_count: usize,
    is_global: bool,
    skips_empty_matches: bool,
    _reservation: Reservation,
}

impl Regex {
    fn compile(pattern: &str, flags: &str) -> ValueResult<Self> {
        if let Some(flag) = flags.chars().find(|flag| !"gimnpslx".contains(*flag)) {
            return Err(Error::str(format_args!("`{flag}` is not a regular expression flag")));
        }
        check_before_library_call();
        // A Unicode class such as `\w` expands to hundreds of ranges.
        let class_count = pattern.matches(['\\', '[']).count();
        require_memory(pattern.len().saturating_mul(512).saturating_add(class_count.saturating_mul(16 << 10)));
        let mut parser = regex_syntax::ParserBuilder::new();
        parser.case_insensitive(flags.contains('i')).ignore_whitespace(flags.contains('x'));
        parser.dot_matches_new_line(flags.contains(['m', 'p'])).nest_limit(64);
        let syntax = parser.build().parse(pattern).map_err(Error::str)?;
        let config = meta::Config::new().nfa_size_limit(Some((get_available_bytes() / 8).min(4 << 20)));
        let config = config.hybrid_cache_capacity(LAZY_DFA_BYTES).onepass(false);
        let engine = meta::Builder::new().configure(config).build_from_hir(&syntax).map_err(Error::str)?;
        Ok(Self {
            // A search keeps two lazy DFAs, the backtracker's visited set, and capture offsets for each NFA state.
            _reservation: Reservation::new(4 * LAZY_DFA_BYTES + engine.memory_usage() * (1 + engine.captures_len())),
            engine,
            position_count: count_positions(&syntax),
            is_global: flags.contains('g'),
            skips_empty_matches: flags.contains('n'),
        })
    }

    pub fn find_matches(self: Rc<Self>, text: Text) -> ValueResult<impl Iterator<Item = Captures>> {
        if self.position_count.saturating_mul(text.len()) > MAX_SEARCH_COST {
            let length = text.len();
            return Err(Error::str(format_args!("the regular expression is too large for a string of {length} bytes")));
        }
        let mut next_offset = Some(0);
        Ok(std::iter::from_fn(move || {
            loop {
                count_step();
                let mut captures = self.engine.create_captures();
                self.engine.search_captures(&Input::new(&*text).range(next_offset.take()?..), &mut captures);
                let found = captures.get_match()?;
                let is_skipped = found.is_empty() && self.skips_empty_matches;
                if is_skipped || (self.is_global && found.is_empty()) {
                    next_offset = text[found.end()..].chars().next().map(|next| found.end() + next.len_utf8());
                } else if self.is_global {
                    next_offset = Some(found.end());
                }
                if !is_skipped {
                    return Some(captures);
                }
            }
        }))
    }
}

/// The characters and classes in the pattern, with counted repetitions expanded.
fn count_positions(syntax: &Hir) -> usize {
    match syntax.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(repetition) => {
            count_positions(&repetition.sub).saturating_mul(repetition.max.unwrap_or(repetition.min).max(1) as usize)
        }
        other => other.subs().iter().map(count_positions).fold(1, usize::saturating_add),
    }
}
