//! Compiles the text of a `select`.

use std::{collections::HashMap, sync::Arc, thread};

use anyhow::Result;
use jaq_core::{
    Compiler,
    load::{self, Arena, File, Loader, parse::Def},
};

use super::{
    builtins,
    filter::{Filter, GLOBAL_VARIABLES},
    rewrite::{MAX_PATH_LENGTH, PathTooLong, Rewriter},
    runtime::Runtime,
};
use crate::{config::SourceSnippet, protocol::truncate_text};

const MAX_FILTER_BYTES: usize = 32 << 10;
/// jaq's parser and compiler recurse without a limit, at most once for each byte. Unused stack is never resident.
const STACK_BYTES_PER_FILTER_BYTE: usize = 16 << 10;

/// Compiles each distinct filter once.
#[derive(Default)]
pub struct FilterCompiler {
    prelude: Vec<Def<&'static str>>,
    filters_by_text: HashMap<String, Arc<Filter>>,
}

impl FilterCompiler {
    pub fn compile(&mut self, SourceSnippet { text, source_location }: SourceSnippet) -> Result<Arc<Filter>> {
        self.compile_text(&text).map_err(|message| source_location.error(format!("`select`: {message}")))
    }

    pub(super) fn compile_text(&mut self, text: &str) -> Result<Arc<Filter>, String> {
        if let Some(filter) = self.filters_by_text.get(text) {
            return Ok(filter.clone());
        }
        if text.len() > MAX_FILTER_BYTES {
            return Err(format!("the filter is longer than {MAX_FILTER_BYTES} bytes"));
        }
        if self.prelude.is_empty() {
            self.prelude = builtins::list_definitions();
        }
        let program = thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size((2 << 20) + text.len() * STACK_BYTES_PER_FILTER_BYTE);
            let worker = builder.spawn_scoped(scope, || compile_program(&self.prelude, text));
            let worker = worker.map_err(|error| format!("cannot start the compiler thread: {error}"))?;
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })?;
        let filter = Arc::new(Filter::new(program, text));
        self.filters_by_text.insert(text.into(), filter.clone());
        Ok(filter)
    }
}

fn compile_program(prelude: &[Def<&'static str>], code: &str) -> Result<jaq_core::Filter<Runtime>, String> {
    let arena = Arena::default();
    let load_main = |definitions: Vec<_>, code| {
        Loader::new(definitions).load(&arena, File { code, path: () }).map_err(|errors| describe_error(&errors[0].1))
    };
    // Only the loader reports syntax errors in detail, and only `parse` exposes the tree.
    load_main(Vec::new(), code)?;
    let body = load::parse(code, |parser| parser.term()).ok_or("it cannot declare a module or import files")?;
    let body = Rewriter::rewrite_filter(body, &arena)
        .map_err(|PathTooLong| format!("a path or pattern has more than {MAX_PATH_LENGTH} levels"))?;
    // The loader accepts a tree only as a definition.
    let definitions = prelude.iter().cloned().chain([Def { name: "_main", args: Vec::new(), body }]).collect();
    let compiler = Compiler::default().with_funs(builtins::list_natives()).with_global_vars(GLOBAL_VARIABLES);
    compiler.compile(load_main(definitions, "_main")?).map_err(|errors| {
        let (name, kind) = &errors[0].1[0];
        format!("there is no {} `{name}`", kind.as_str())
    })
}

fn describe_error(error: &load::Error<&str>) -> String {
    let (expected, found) = match error {
        load::Error::Lex(errors) => (errors[0].0.as_str(), errors[0].1),
        load::Error::Parse(errors) => (errors[0].0.as_str(), errors[0].1),
        load::Error::Io(_) => return "it cannot import files".into(),
    };
    match found {
        "" => format!("expected {expected} at the end"),
        found => format!("expected {expected} at `{}`", truncate_text(found, 30)),
    }
}
