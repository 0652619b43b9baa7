//! Adapts an [`Operation`] to the output type of its entry.

use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt};

use super::{interface::Operation, payload::OperationOutput};
use crate::{
    catalog::{Context, EntryKind, EntryOutput, Handler, HandlerFuture},
    journal::Preview,
    protocol::{
        Object,
        content::{Output, Turn},
    },
};

pub struct OperationHandler {
    pub operation: Arc<dyn Operation>,
    pub kind: EntryKind,
    /// A resource's own `mime_type`.
    pub mime_type: Option<String>,
}

impl Handler for OperationHandler {
    fn call(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<EntryOutput> {
        let output = self.operation.clone().run(arguments, context);
        output
            .map_ok(move |OperationOutput { payload, notes }| match self.kind {
                EntryKind::Tool => EntryOutput::Tool(notes.into_iter().fold(payload.into_output(), Output::with_note)),
                EntryKind::Prompt => EntryOutput::Prompt(vec![Turn::user(payload.into_content())]),
                _ => EntryOutput::Resource(payload.into_contents(self.mime_type.as_deref())),
            })
            .boxed()
    }

    fn preview_change(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<Option<Preview>> {
        self.operation.clone().preview_change(arguments, context)
    }
}
