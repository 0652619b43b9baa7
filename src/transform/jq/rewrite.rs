//! Rewrites a parsed filter where jaq's interpreter differs from jq, could overflow the stack, or is slow.

use std::{iter, mem};

use jaq_core::{
    load::{
        Arena,
        lex::StrPart,
        parse::{self, BinaryOp, Pattern},
    },
    ops::Math,
    path::{Opt, Part, Path},
};

use super::pick::{PICK_FUNCTION, build_pick_call, format_field};

type Term<'s> = parse::Term<&'s str>;

/// jaq recurses once for each component of a path and each level of a pattern, without a step that we can count.
pub const MAX_PATH_LENGTH: usize = 100;
/// A filter cannot spell this name, so it never hides one of the filter's own variables.
const OPERAND: &str = "$!operand";

pub struct PathTooLong;

pub struct Rewriter<'s> {
    arena: &'s Arena,
    /// The filter's own definitions that have a filter parameter.
    higher_order_names: Vec<&'s str>,
    has_long_path: bool,
}

impl<'s> Rewriter<'s> {
    pub fn rewrite_filter(mut term: Term<'s>, arena: &'s Arena) -> Result<Term<'s>, PathTooLong> {
        let mut rewriter = Self { arena, higher_order_names: Vec::new(), has_long_path: false };
        rewriter.visit_term(&mut term);
        if rewriter.has_long_path { Err(PathTooLong) } else { Ok(term) }
    }

    fn visit_term(&mut self, term: &mut Term<'s>) {
        self.visit_children(term);
        *term = match mem::take(term) {
            Term::BinOp(left, operator, right) => rewrite_operator(*left, operator, *right),
            Term::Str(format, parts) if parts.iter().filter(|part| is_generator_part(part)).count() > 1 => {
                let pieces = parts.into_iter().map(|part| Term::Str(format, vec![part]));
                pieces
                    .reduce(|left, right| rewrite_operator(left, BinaryOp::Math(Math::Add), right))
                    .unwrap_or_default()
            }
            Term::Obj(entries) if !entries.is_empty() => rewrite_object(entries, self.arena),
            Term::Path(base, path) => rewrite_path(*base, path.0),
            Term::Fold(keyword, source, pattern, arguments) => {
                let mut arguments = rewrite_fold_arguments(keyword, arguments);
                arguments.get_mut(1).into_iter().for_each(prepend_path_check);
                Term::Fold(keyword, source, pattern, arguments)
            }
            Term::Def(mut definitions, body) => {
                definitions.iter_mut().for_each(|definition| prepend_path_check(&mut definition.body));
                Term::Def(definitions, body)
            }
            // As a tail call, `def f(g): f(g)` would chain closures without limit, and dropping that chain recurses.
            Term::Call(name, arguments) if self.higher_order_names.contains(&name) => {
                build_pipe(Term::Call(name, arguments), Term::Id)
            }
            other => other,
        };
    }

    fn visit_children(&mut self, term: &mut Term<'s>) {
        let children: Vec<&mut Term<'s>> = match term {
            Term::Id | Term::Recurse | Term::Num(_) | Term::Break(_) | Term::Var(_) | Term::Arr(None) => Vec::new(),
            Term::Arr(Some(child)) | Term::Neg(child) | Term::Label(_, child) => vec![child],
            Term::Str(_, parts) => parts
                .iter_mut()
                .filter_map(|part| if let StrPart::Term(term) = part { Some(term) } else { None })
                .collect(),
            Term::Obj(entries) => entries.iter_mut().flat_map(|(key, value)| [key].into_iter().chain(value)).collect(),
            Term::BinOp(left, operator, right) => {
                if let BinaryOp::Pipe(Some(pattern)) = operator {
                    self.visit_pattern(pattern, 0);
                }
                vec![left, right]
            }
            Term::Fold(_, source, pattern, arguments) => {
                self.visit_pattern(pattern, 0);
                arguments.iter_mut().chain([&mut **source]).collect()
            }
            Term::TryCatch(body, handler) => handler.as_deref_mut().into_iter().chain([&mut **body]).collect(),
            Term::IfThenElse(branches, otherwise) => {
                branches.iter_mut().flat_map(|(test, body)| [test, body]).chain(otherwise.as_deref_mut()).collect()
            }
            Term::Def(definitions, body) => {
                let higher_order = definitions.iter().filter(|it| it.args.iter().any(|name| !name.starts_with('$')));
                self.higher_order_names.extend(higher_order.map(|definition| definition.name));
                definitions.iter_mut().map(|definition| &mut definition.body).chain([&mut **body]).collect()
            }
            Term::Call(_, arguments) => arguments.iter_mut().collect(),
            Term::Path(base, path) => {
                self.has_long_path |= path.0.len() > MAX_PATH_LENGTH;
                let indices = path.0.iter_mut().flat_map(|(part, _)| match part {
                    Part::Index(index) => [Some(index), None],
                    Part::Range(start, end) => [start.as_mut(), end.as_mut()],
                });
                indices.flatten().chain([&mut **base]).collect()
            }
        };
        children.into_iter().for_each(|child| self.visit_term(child));
    }

    fn visit_pattern(&mut self, pattern: &mut Pattern<&'s str>, depth: usize) {
        self.has_long_path |= depth > MAX_PATH_LENGTH;
        match pattern {
            Pattern::Var(_) => {}
            Pattern::Arr(items) => items.iter_mut().for_each(|item| self.visit_pattern(item, depth + 1)),
            Pattern::Obj(entries) => entries.iter_mut().for_each(|(key, value)| {
                self.visit_term(key);
                self.visit_pattern(value, depth + 1);
            }),
        }
    }
}

fn rewrite_operator<'s>(left: Term<'s>, operator: BinaryOp<&'s str>, right: Term<'s>) -> Term<'s> {
    let operand = || Term::Var(OPERAND);
    let update_paths = |target, update| Term::Call("_update_paths", vec![Term::Call("_path", vec![target]), update]);
    match operator {
        // In jq the right operand is the outer loop.
        BinaryOp::Math(_) | BinaryOp::Cmp(_) if !has_one_output(&left) && !has_one_output(&right) => {
            bind_operand(right, build_operator(left, operator, operand()))
        }
        // jaq updates while it traverses. That is faster, but equals jq's result only for a simple path.
        _ if is_simple_path(&left) => build_operator(left, operator, right),
        BinaryOp::Update => update_paths(left, right),
        BinaryOp::Assign => bind_operand(right, update_paths(left, operand())),
        BinaryOp::UpdateMath(math) => {
            bind_operand(right, update_paths(left, build_operator(Term::Id, BinaryOp::Math(math), operand())))
        }
        BinaryOp::UpdateAlt => {
            bind_operand(right, update_paths(left, build_operator(Term::Id, BinaryOp::Alt, operand())))
        }
        _ => build_operator(left, operator, right),
    }
}

/// Like jaq, this makes an object the sum of its entries, which keeps their order and that of their outputs.
fn rewrite_object<'s>(entries: Vec<(Term<'s>, Option<Term<'s>>)>, arena: &'s Arena) -> Term<'s> {
    let (mut entries, mut summands) = (entries.into_iter().peekable(), Vec::new());
    while entries.peek().is_some() {
        let constant_entries = iter::from_fn(|| entries.next_if(|entry| format_field(entry).is_some()));
        let lines: Vec<_> = constant_entries.filter_map(|entry| format_field(&entry)).collect();
        summands.extend((!lines.is_empty()).then(|| build_pick_call(&lines, arena)));
        let others: Vec<_> = iter::from_fn(|| entries.next_if(|entry| format_field(entry).is_none())).collect();
        summands.extend((!others.is_empty()).then_some(Term::Obj(others)));
    }
    summands
        .into_iter()
        .reduce(|left, right| build_operator(left, BinaryOp::Math(Math::Add), right))
        .unwrap_or_default()
}

/// In jq an index with several outputs is the outer loop: `.[]["a", "b"]` gives every `a` first.
fn rewrite_path<'s>(base: Term<'s>, mut components: Vec<(Part<Term<'s>>, Opt)>) -> Term<'s> {
    let is_generator = |(part, _): &(Part<Term>, Opt)| matches!(part, Part::Index(index) if !has_one_output(index));
    let Some(position) = components.iter().rposition(is_generator) else {
        return Term::Path(base.into(), Path(components));
    };
    let mut suffix = components.split_off(position);
    let prefix = if components.is_empty() { base } else { rewrite_path(base, components) };
    let Part::Index(index) = mem::replace(&mut suffix[0].0, Part::Index(Term::Var(OPERAND))) else {
        unreachable!("`is_generator` matched an index")
    };
    bind_operand(index, Term::Path(prefix.into(), Path(suffix)))
}

/// jq continues from the last output of the update, or from null. jaq continues from each output.
fn rewrite_fold_arguments<'s>(keyword: &str, mut arguments: Vec<Term<'s>>) -> Vec<Term<'s>> {
    let collect = |term: Term<'s>| Term::Arr(Some(term.into()));
    let access = |term: Term<'s>, part| Term::Path(term.into(), Path(vec![(part, Opt::Essential)]));
    let get_last = |term| access(term, Part::Index(Term::Num("-1")));
    match &mut arguments[..] {
        [_, update, ..] if has_one_output(update) => {}
        [_, update] if keyword == "reduce" => *update = get_last(collect(mem::take(update))),
        [initial, update, ..] => {
            *initial = build_pipe(mem::take(initial), collect(Term::Id));
            *update = collect(build_pipe(get_last(Term::Id), mem::take(update)));
            let extract = if arguments.len() > 2 { arguments.remove(2) } else { Term::Id };
            arguments.insert(2, build_pipe(access(Term::Id, Part::Range(None, None)), extract));
        }
        _ => {}
    }
    arguments
}

/// For terms that can run in a loop.
fn prepend_path_check(term: &mut Term) {
    *term = build_pipe(Term::Call("_check_path", Vec::new()), mem::take(term));
}

fn build_operator<'s>(left: Term<'s>, operator: BinaryOp<&'s str>, right: Term<'s>) -> Term<'s> {
    Term::BinOp(left.into(), operator, right.into())
}

fn bind_operand<'s>(value: Term<'s>, body: Term<'s>) -> Term<'s> {
    build_operator(value, BinaryOp::Pipe(Some(Pattern::Var(OPERAND))), body)
}

fn build_pipe<'s>(left: Term<'s>, right: Term<'s>) -> Term<'s> {
    build_operator(left, BinaryOp::Pipe(None), right)
}

fn is_generator_part(part: &StrPart<&str, Term>) -> bool {
    matches!(part, StrPart::Term(term) if !has_one_output(term))
}

fn is_single_component((part, opt): &(Part<Term>, Opt)) -> bool {
    matches!((part, opt), (Part::Index(index), Opt::Essential) if has_one_output(index))
}

/// Such as `.a[].b`.
fn is_simple_path(term: &Term) -> bool {
    let Term::Path(base, path) = term else { return false };
    let is_iteration = |component: &_| matches!(component, (Part::Range(None, None), Opt::Essential));
    matches!(**base, Term::Id)
        && path.0.iter().all(|component| is_single_component(component) || is_iteration(component))
}

/// Conservative: false if in doubt.
fn has_one_output(term: &Term) -> bool {
    match term {
        Term::Id | Term::Num(_) | Term::Var(_) | Term::Arr(_) | Term::Call(PICK_FUNCTION, _) => true,
        Term::Neg(operand) => has_one_output(operand),
        Term::Str(_, parts) => !parts.iter().any(is_generator_part),
        Term::Obj(entries) => {
            entries.iter().all(|(key, value)| has_one_output(key) && value.iter().all(has_one_output))
        }
        Term::Path(base, path) => has_one_output(base) && path.0.iter().all(is_single_component),
        Term::BinOp(_, BinaryOp::Comma, _) => false,
        Term::BinOp(left, _, right) => has_one_output(right) && has_one_output(left),
        _ => false,
    }
}
