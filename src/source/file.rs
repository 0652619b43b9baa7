//! A resource that is a file. It is read at each call, so an edit takes effect immediately.

use std::{fs::File, io::Read, path::PathBuf, sync::Arc};

use anyhow::{Context as _, Result, ensure};
use futures_util::FutureExt;

use super::{
    interface::Operation,
    media_type::MediaType,
    payload::{OperationOutput, Payload},
};
use crate::{
    catalog::{Context, Error, HandlerFuture},
    config::limits::ByteLimit,
    protocol::Object,
};

pub struct FileOperation {
    path: PathBuf,
    pub mime_type: String,
    max_size: ByteLimit,
}

impl FileOperation {
    /// Fails if the file cannot be read now.
    pub fn new(path: PathBuf, mime_type: Option<String>, max_size: ByteLimit) -> Result<Self> {
        let guess_type = || mime_guess::from_path(&path).first_raw().unwrap_or("text/plain").into();
        let operation = Self { mime_type: mime_type.unwrap_or_else(guess_type), path, max_size };
        operation.read_payload().map(|_| operation)
    }

    fn read_payload(&self) -> Result<Payload> {
        let read_bytes = || {
            ensure!(self.path.metadata()?.is_file(), "it is not a regular file");
            let mut bytes = Vec::new();
            File::open(&self.path)?.take(self.max_size.0 as u64 + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() <= self.max_size.0, "it is larger than limits.response_size, {}", self.max_size);
            Ok(bytes)
        };
        let bytes = read_bytes().with_context(|| format!("cannot read {}", self.path.display()))?;
        let media_type = self.mime_type.clone();
        Ok(match MediaType::parse(&media_type).is_text().then(|| encoding_rs::UTF_8.decode(&bytes)) {
            Some((text, _, false)) => Payload::Text { media_type, text: text.into_owned() },
            _ => Payload::Binary { media_type, bytes },
        })
    }
}

impl Operation for FileOperation {
    fn run(self: Arc<Self>, _: Arc<Object>, context: Context) -> HandlerFuture<OperationOutput> {
        async move {
            let memory = context.reserve_memory(&context.0.memory.transforms, 2 * self.max_size.0).await?;
            let payload = context.run_blocking(move |_| self.read_payload()).await.map_err(|error| {
                log::warn!("{error:#}");
                Error::new("The resource's file cannot be read. The server's operator must fix this.")
            })?;
            context.retain_output_memory(memory, payload.count_bytes());
            Ok(payload.into())
        }
        .boxed()
    }
}
