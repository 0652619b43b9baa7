//! A prompt or resource whose text is a template.

use std::sync::Arc;

use futures_util::FutureExt;

use super::{
    interface::Operation,
    payload::{OperationOutput, Payload},
    transform_step::run_transform,
};
use crate::{
    catalog::{Context, Error, HandlerFuture},
    protocol::Object,
    transform::Template,
};

/// Enough for any ordinary template.
const ESTIMATED_MEMORY_BYTES: usize = 1 << 20;

pub struct TemplateOperation {
    pub template: Template,
    pub max_output_bytes: usize,
}

impl TemplateOperation {
    async fn render_text(self: Arc<Self>, arguments: Arc<Object>, context: &Context) -> Result<String, Error> {
        if let Some(text) = self.template.as_fixed_text() {
            return Ok(text.into());
        }
        // The size of the arguments is unknown, so it always runs on a thread.
        let result = run_transform(context, usize::MAX, ESTIMATED_MEMORY_BYTES, self.max_output_bytes, move |limits| {
            self.template.render(&arguments, limits)
        });
        let (text, memory) = result.await?.map_err(|error| Error::new(format!("The template failed: {error}.")))?;
        context.retain_output_memory(memory, text.capacity());
        Ok(text)
    }
}

impl Operation for TemplateOperation {
    fn run(self: Arc<Self>, arguments: Arc<Object>, context: Context) -> HandlerFuture<OperationOutput> {
        async move {
            let text = self.render_text(arguments, &context).await?;
            Ok(Payload::Text { media_type: "text/plain".into(), text }.into())
        }
        .boxed()
    }
}
