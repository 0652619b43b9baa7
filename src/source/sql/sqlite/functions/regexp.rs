//! The REGEXP operator. It steps a lazy DFA itself, because a whole search cannot be interrupted.

use std::collections::HashMap;

use parking_lot::Mutex;
use regex_automata::{
    Input,
    hybrid::dfa::{Cache, DFA},
    nfa::thompson::{self, pikevm::PikeVM},
};
use rusqlite::{Connection, Result};

use super::common::{PURE_FUNCTION, build_error, convert_to_text};
use crate::source::sql::sqlite::interrupt::Interrupt;

const MAX_PATTERN_BYTES: usize = 10_000;
const MAX_NFA_BYTES: usize = 2 << 20;
const MAX_CACHED_PATTERN_COUNT: usize = 8;
const BYTES_BETWEEN_CHECKS: usize = 32;
/// The product of NFA states and text bytes that the uninterruptible fallback may process.
const MAX_FALLBACK_COST: usize = 50_000_000;

struct Matcher {
    dfa: DFA,
    cache: Cache,
}

pub fn register_regexp(connection: &Connection, interrupt: &Interrupt) -> Result<()> {
    let (interrupt, matchers) = (interrupt.clone(), Mutex::new(HashMap::<Vec<u8>, Matcher>::new()));
    connection.create_scalar_function("regexp", 2, PURE_FUNCTION, move |call| {
        interrupt.check()?;
        let arguments = convert_to_text(call.get_raw(0))?.zip(convert_to_text(call.get_raw(1))?);
        let Some((pattern, text)) = arguments else { return Ok(None) };
        let mut matchers = matchers.lock();
        if let Some(matcher) = matchers.get_mut(&*pattern) {
            return matcher.is_match(&text, &interrupt).map(Some);
        }
        if matchers.len() >= MAX_CACHED_PATTERN_COUNT {
            matchers.clear();
        }
        let matcher = Matcher::compile(&pattern)?;
        matchers.entry(pattern.into_owned()).or_insert(matcher).is_match(&text, &interrupt).map(Some)
    })
}

impl Matcher {
    fn compile(pattern: &[u8]) -> Result<Self> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(build_error(format!("the REGEXP pattern exceeds {MAX_PATTERN_BYTES} bytes")));
        }
        let dfa = DFA::builder()
            .configure(DFA::config().unicode_word_boundary(true))
            .thompson(thompson::Config::new().nfa_size_limit(Some(MAX_NFA_BYTES)))
            .build(&String::from_utf8_lossy(pattern))
            .map_err(convert_error)?;
        Ok(Self { cache: dfa.create_cache(), dfa })
    }

    fn is_match(&mut self, text: &[u8], interrupt: &Interrupt) -> Result<bool> {
        let Self { dfa, cache } = self;
        let mut state = dfa.start_state_forward(cache, &Input::new(text)).map_err(convert_error)?;
        for chunk in text.chunks(BYTES_BETWEEN_CHECKS) {
            for &byte in chunk {
                state = dfa.next_state(cache, state, byte).map_err(convert_error)?;
                if state.is_quit() {
                    return self.is_match_with_nfa(text);
                }
                if state.is_match() || state.is_dead() {
                    return Ok(state.is_match());
                }
            }
            interrupt.check()?;
        }
        Ok(dfa.next_eoi_state(cache, state).map_err(convert_error)?.is_match())
    }

    /// The DFA cannot evaluate `\b` in non-ASCII text.
    fn is_match_with_nfa(&self, text: &[u8]) -> Result<bool> {
        let nfa = self.dfa.get_nfa();
        if nfa.states().len().saturating_mul(text.len()) > MAX_FALLBACK_COST {
            return Err(build_error(r"the text is too long for a REGEXP pattern with \b; write (?-u:\b) instead"));
        }
        let engine = PikeVM::new_from_nfa(nfa.clone()).map_err(convert_error)?;
        Ok(engine.is_match(&mut engine.create_cache(), text))
    }
}

fn convert_error(error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    build_error(format!("invalid REGEXP pattern: {}", anyhow::Error::new(error).root_cause()))
}
