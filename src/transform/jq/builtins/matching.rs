//! Native functions that take a regular expression.

use std::ops::Range;

use jaq_core::{
    Bind, Cv, ValX, ValXs,
    box_iter::{box_once, then},
    native::{bome, v},
};
use regex_automata::{PatternID, util::captures::Captures};

use crate::transform::{
    buffer::{BoundedString, BoundedVec},
    jq::{
        runtime::{NativeFunction, Runtime},
        value::{Items, Text, Value, ValueResult},
    },
};

pub fn list_natives() -> Vec<NativeFunction> {
    vec![
        ("test", v(2), |call| bome(start_search(call).map(|(_, mut matches)| matches.next().is_some().into()))),
        ("match", v(2), |call| stream_matches(call, Subject::describe_match)),
        ("capture", v(2), |call| stream_matches(call, |subject, captures| subject.get_named_groups(captures))),
        ("sub", [Bind::Var(()), Bind::Fun(()), Bind::Var(())].into(), |call| then(substitute_matches(call), |all| all)),
        // jaq's own primitives, which a filter can also name.
        ("split_", v(2), |call| bome(split_at_matches(call, true, false))),
        ("matches", v(2), |call| bome(split_at_matches(call, false, true))),
        ("split_matches", v(2), |call| bome(split_at_matches(call, true, true))),
    ]
}

/// The string that is searched.
struct Subject {
    text: Text,
    /// The byte offset and character index last converted, so that a series of matches takes linear time.
    cursor: (usize, usize),
}

impl Subject {
    fn get_substring(&self, range: Range<usize>) -> Value {
        Value::String(self.text.slice(range))
    }

    fn describe_range(&mut self, range: Option<Range<usize>>, last_field: (&str, Value)) -> Value {
        let Some(range) = range else {
            let (offset, length) = (Value::from(-1isize), Value::from(0usize));
            return Value::from_fields([("offset", offset), ("string", Value::Null), ("length", length), last_field]);
        };
        let count_chars = |range: Range<usize>| self.text[range].chars().count();
        let (offset, index) = self.cursor;
        let index = if range.start < offset {
            index - count_chars(range.start..offset)
        } else {
            index + count_chars(offset..range.start)
        };
        let length = count_chars(range.clone());
        self.cursor = (range.start, index);
        Value::from_fields([
            ("offset", index.into()),
            ("length", length.into()),
            ("string", self.get_substring(range)),
            last_field,
        ])
    }

    /// Starts with the whole match.
    fn describe_groups<'a>(&'a mut self, captures: &'a Captures) -> impl Iterator<Item = Value> + 'a {
        list_groups(captures).map(|(name, range)| {
            self.describe_range(range, ("name", name.map_or(Value::Null, |name| Value::String(Text::new(name)))))
        })
    }

    fn describe_match(&mut self, captures: &Captures) -> Value {
        let groups = self.describe_groups(captures).skip(1).collect();
        self.describe_range(Some(get_range(captures)), ("captures", groups))
    }

    fn get_named_groups(&self, captures: &Captures) -> Value {
        Value::from_entries(list_groups(captures).filter_map(|(name, range)| {
            Some((Text::new(name?), range.map_or(Value::Null, |range| self.get_substring(range))))
        }))
    }
}

fn list_groups(captures: &Captures) -> impl Iterator<Item = (Option<&str>, Option<Range<usize>>)> {
    captures.group_info().pattern_names(PatternID::ZERO).zip(captures.iter().map(|span| Some(span?.range())))
}

fn get_range(captures: &Captures) -> Range<usize> {
    captures.get_match().expect("only matches are yielded").range()
}

fn find_matches(
    (context, input): Cv<Runtime>,
    pattern: Value,
    flags: Value,
) -> ValueResult<(Subject, impl Iterator<Item = Captures> + use<>)> {
    let text = input.require_text()?;
    let matches = context.data().regexes.get_or_compile(pattern, flags)?.find_matches(text.clone())?;
    Ok((Subject { text: text.clone(), cursor: (0, 0) }, matches))
}

/// For functions whose parameters are the pattern and the flags.
fn start_search(mut call: Cv<Runtime>) -> ValueResult<(Subject, impl Iterator<Item = Captures> + use<>)> {
    let (flags, pattern) = (call.0.pop_var(), call.0.pop_var());
    find_matches(call, pattern, flags)
}

fn stream_matches<'a>(call: Cv<'a, Runtime>, describe: fn(&mut Subject, &Captures) -> Value) -> ValXs<'a, Value> {
    then(start_search(call).map_err(Into::into), |(mut subject, matches)| {
        Box::new(matches.map(move |captures| Ok(describe(&mut subject, &captures))))
    })
}

fn split_at_matches(call: Cv<Runtime>, includes_gaps: bool, includes_groups: bool) -> ValueResult {
    let (mut subject, matches) = start_search(call)?;
    let (mut parts, mut gap_start) = (Items::default(), 0);
    for captures in matches {
        let range = get_range(&captures);
        parts.extend(includes_gaps.then(|| subject.get_substring(gap_start..range.start)));
        parts.extend(includes_groups.then(|| subject.describe_groups(&captures).collect()));
        gap_start = range.end;
    }
    parts.extend(includes_gaps.then(|| subject.get_substring(gap_start..subject.text.len())));
    Ok(parts.into())
}

/// Result number n uses output number n of the replacement filter, at every match.
fn substitute_matches<'a>(mut call: Cv<'a, Runtime>) -> ValX<'a, ValXs<'a, Value>, Value> {
    let (flags, (replacement, replacement_context), pattern) = (call.0.pop_var(), call.0.pop_fun(), call.0.pop_var());
    let (subject, matches) = find_matches(call, pattern, flags)?;
    let (mut results, mut gap_start) = (BoundedVec::<BoundedString>::default(), 0);
    for captures in matches {
        let range = get_range(&captures);
        let insertions = replacement.run((replacement_context.clone(), subject.get_named_groups(&captures)));
        for (index, insertion) in insertions.enumerate() {
            results.extend((index == results.len()).then(BoundedString::default));
            results[index].push_str(&subject.text[gap_start..range.start]);
            match insertion? {
                Value::Null => {}
                insertion => results[index].push_str(insertion.require_text()?),
            }
        }
        gap_start = range.end;
    }
    if results.is_empty() {
        return Ok(box_once(Ok(Value::String(subject.text))));
    }
    Ok(Box::new((0..results.len()).map(move |index| {
        results[index].push_str(&subject.text[gap_start..]);
        Ok(Value::String(Text::new(std::mem::take(&mut results[index]))))
    })))
}
