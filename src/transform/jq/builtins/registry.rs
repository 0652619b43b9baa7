//! Combines jaq's library with our replacements.

use jaq_core::{
    load::{self, parse::Def},
    native::{self, Fun},
};

use super::{collections, matching, paths, strings};
use crate::transform::jq::{
    pick,
    runtime::{NativeFunction, Runtime},
};

/// They reach outside the filter: the environment, the process and its standard error.
const WITHHELD: [&str; 7] = ["env", "halt", "halt_error", "debug", "debug_empty", "stderr", "stderr_empty"];
/// jaq's native functions that our definitions wrap, each under the name that the wrapper calls.
const WRAPPED: [&str; 16] = [
    "_ascii_downcase",
    "_ascii_upcase",
    "_decode_base64",
    "_decode_uri",
    "_encode_base64",
    "_encode_uri",
    "_escape_html",
    "_escape_sh",
    "_jn",
    "_limit",
    "_ltrimstr",
    "_rtrimstr",
    "_strflocaltime",
    "_strftime",
    "_unescape_html",
    "_yn",
];

fn list_own_natives() -> impl Iterator<Item = NativeFunction> {
    [collections::list_natives, matching::list_natives, paths::list_natives, pick::list_natives, strings::list_natives]
        .into_iter()
        .flat_map(|list_natives| list_natives())
}

/// The compiler takes the first native with a matching name and arity, so ours come first.
pub fn list_natives() -> impl Iterator<Item = Fun<Runtime>> {
    let library = jaq_core::funs().chain(jaq_std::funs()).filter(|(name, ..)| !WITHHELD.contains(name));
    let library = library.map(|(name, parameters, native)| {
        (WRAPPED.into_iter().find(|wrapped| wrapped[1..] == *name).unwrap_or(name), parameters, native)
    });
    list_own_natives().map(native::run::<Runtime>).chain([paths::build_path_check()]).chain(library)
}

/// The compiler prefers a definition to a native, and a later definition to an earlier one.
pub fn list_definitions() -> Vec<Def<&'static str>> {
    let parse = |code| load::parse(code, |parser| parser.defs()).expect("the embedded definitions are valid");
    let natives: Vec<_> = list_own_natives().map(|(name, parameters, _)| (name, parameters.len())).collect();
    let library = jaq_core::defs().chain(jaq_std::defs()).filter(|definition| {
        !WITHHELD.contains(&definition.name) && !natives.contains(&(definition.name, definition.args.len()))
    });
    parse(include_str!("wrappers.jq")).into_iter().chain(library).chain(parse(include_str!("prelude.jq"))).collect()
}
