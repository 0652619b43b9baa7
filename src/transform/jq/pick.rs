//! Builds the fields of an object that copy a constant path, as in `{id, title: .title.rendered}`, in one native call.
//!
//! Most filters do little else. jaq would allocate each key twice, and add the fields to the object one at a time.

use jaq_core::{
    ValT,
    load::{Arena, lex::StrPart, parse},
    native::{unary, v},
    path::{Opt, Part},
};

use super::{
    runtime::NativeFunction,
    value::{Text, Value, ValueResult},
};

type Term<'s> = parse::Term<&'s str>;

/// A filter cannot spell this name. Its argument has one line for each field: the key, then the path, separated by tabs.
pub const PICK_FUNCTION: &str = "!pick";

fn get_literal<'s>(term: &Term<'s>) -> Option<&'s str> {
    match term {
        Term::Str(None, parts) if let [StrPart::Str(text)] = parts[..] => {
            Some(text).filter(|text| !text.contains(['\t', '\n']))
        }
        _ => None,
    }
}

/// Returns the line for an entry, if its key and its path are constant.
pub fn format_field<'s>((key, value): &(Term<'s>, Option<Term<'s>>)) -> Option<String> {
    let key = get_literal(key)?;
    let path = match value {
        None => vec![key],
        Some(Term::Path(base, path)) if matches!(**base, Term::Id) && !path.0.is_empty() => {
            let get_name = |component: &_| {
                if let (Part::Index(name), Opt::Essential) = component { get_literal(name) } else { None }
            };
            path.0.iter().map(get_name).collect::<Option<_>>()?
        }
        Some(_) => return None,
    };
    Some(format!("{key}\t{}", path.join("\t")))
}

pub fn build_pick_call<'s>(lines: &[String], arena: &'s Arena) -> Term<'s> {
    let fields: &'s str = arena.alloc(lines.join("\n"));
    Term::Call(PICK_FUNCTION, vec![Term::Str(None, vec![StrPart::Str(fields)])])
}

pub fn list_natives() -> Vec<NativeFunction> {
    vec![(PICK_FUNCTION, v(1), |call| unary(call, |input, fields| pick_fields(&input, fields.require_text()?)))]
}

fn pick_fields(input: &Value, fields: &Text) -> ValueResult {
    // The separators are ASCII, and searching bytes is much faster than `str::split` on such short text.
    let split_line = |line| {
        let mut names = <[u8]>::split(line, |byte| *byte == b'\t');
        (names.next().unwrap_or_default(), names.next().unwrap_or_default(), names)
    };
    let lines = || fields.as_bytes().split(|byte| *byte == b'\n').map(split_line);
    let mut entries = Vec::with_capacity(8);
    entries.extend(lines().map(|(key, first_name, rest)| (key, first_name, rest, Value::Null)));
    let is_scanned = input.visit_unparsed_members(|key, parse_member| {
        let matching = entries.iter_mut().filter(|(_, first_name, ..)| *first_name == key.as_bytes());
        matching.for_each(|(.., value)| *value = parse_member());
    });
    for (_, first_name, rest, value) in &mut entries {
        let get_member = |parent: Value, name| parent.index(&Value::String(fields.slice_to(name)));
        let member = if is_scanned { std::mem::take(value) } else { get_member(input.clone(), first_name)? };
        *value = rest.try_fold(member, get_member)?;
    }
    Ok(Value::from_entries(entries.into_iter().map(|(key, .., value)| (fields.slice_to(key), value))))
}
