//! The code behind an entry.

use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt, TryFutureExt, ready};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use super::{context::Context, error::Error};
use crate::{
    journal::Preview,
    protocol::{
        Object,
        content::{Contents, Output, Turn},
    },
};

pub type HandlerFuture<T> = BoxFuture<'static, Result<T, Error>>;

/// The variant matches the entry's kind.
pub enum EntryOutput {
    Tool(Output),
    Prompt(Vec<Turn>),
    Resource(Contents),
}

impl EntryOutput {
    pub fn count_bytes(&self) -> usize {
        match self {
            Self::Tool(output) => output.count_bytes(),
            Self::Prompt(turns) => turns.iter().map(Turn::count_bytes).sum(),
            Self::Resource(contents) => contents.count_bytes(),
        }
    }
}

/// Implemented for declared entries and for the closures of the Rust API.
pub trait Handler: Send + Sync {
    /// `arguments` have passed the entry's schema.
    fn call(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<EntryOutput>;

    /// Describes what a write would change, and changes nothing. It precedes each `call`.
    fn preview_change(self: Arc<Self>, _arguments: Arc<Object>, _context: Context) -> HandlerFuture<Option<Preview>> {
        ready(Ok(None)).boxed()
    }
}

/// The arguments of a handler that takes none.
#[derive(Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct NoArguments {}

type Closure<T> = Box<dyn Fn(Arc<Object>, Context) -> HandlerFuture<T> + Send + Sync>;

impl Handler for Closure<EntryOutput> {
    fn call(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<EntryOutput> {
        self(arguments, context)
    }
}

pub(super) struct HandlerWithPreview {
    pub handler: Arc<dyn Handler>,
    pub preview: Closure<Option<Preview>>,
}

impl Handler for HandlerWithPreview {
    fn call(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<EntryOutput> {
        self.handler.clone().call(arguments, context)
    }

    fn preview_change(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<Option<Preview>> {
        (self.preview)(arguments, context)
    }
}

pub(super) fn wrap_closure<A, T, F>(
    closure: impl Fn(A, Context) -> F + Send + Sync + 'static,
    to_output: impl Fn(T) -> EntryOutput + Copy + Send + Sync + 'static,
) -> Arc<dyn Handler>
where
    A: DeserializeOwned,
    F: Future<Output = Result<T, Error>> + Send + 'static,
{
    Arc::new(erase_types(closure, to_output))
}

/// The result deserializes the arguments for `closure`, and converts its output.
pub(super) fn erase_types<A, T, F, O: Send + 'static>(
    closure: impl Fn(A, Context) -> F + Send + Sync + 'static,
    to_output: impl Fn(T) -> O + Copy + Send + Sync + 'static,
) -> Closure<O>
where
    A: DeserializeOwned,
    F: Future<Output = Result<T, Error>> + Send + 'static,
{
    Box::new(move |arguments: Arc<Object>, context| match A::deserialize(&*arguments) {
        Ok(arguments) => closure(arguments, context).map_ok(to_output).boxed(),
        Err(error) => ready(Err(Error::bad_arguments(format!("Invalid arguments: {error}.")))).boxed(),
    })
}
