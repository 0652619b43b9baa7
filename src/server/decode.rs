//! Parses a request's body within the memory budget. A large body is parsed on a thread.

use bytes::Bytes;
use tokio::time::timeout;

use super::state::Server;
use crate::{
    config::limits::{ByteLimit, Limits},
    protocol::{
        error::RpcError,
        json_tokens::estimate_tree_bytes,
        message::{self, Incoming, Message},
    },
    runtime::{MemoryPermit, SMALL_BUFFER_BYTES, run_on_thread},
};

pub struct RequestBody {
    pub bytes: Bytes,
    pub memory: MemoryPermit,
}

pub struct DecodedRequest {
    pub incoming: Incoming,
    /// Covers the parsed messages and, for a batch, the responses that are collected.
    pub memory: MemoryPermit,
}

impl From<RpcError> for DecodedRequest {
    fn from(error: RpcError) -> Self {
        Self { incoming: Incoming::Single(Message::Invalid { id: None, error }), memory: MemoryPermit::default() }
    }
}

/// Fits at least one result of the maximum size.
pub(super) fn get_max_batch_response_size(limits: &Limits) -> ByteLimit {
    ByteLimit(3 * limits.response_size.0)
}

impl Server {
    pub async fn decode_request(&self, caller_id: &str, body: RequestBody, limits: &Limits) -> DecodedRequest {
        self.try_decode_request(caller_id, body, limits).await.unwrap_or_else(DecodedRequest::from)
    }

    async fn try_decode_request(
        &self,
        caller_id: &str,
        RequestBody { bytes, memory: body_memory }: RequestBody,
        limits: &Limits,
    ) -> Result<DecodedRequest, RpcError> {
        let (is_small, max_depth, max_batch) = (bytes.len() <= SMALL_BUFFER_BYTES, limits.json_depth, limits.batch);
        let scan = move || {
            let json = message::compact_request(&bytes, max_depth)?;
            Ok::<_, RpcError>((estimate_tree_bytes(&json), json, body_memory))
        };
        let (tree_bytes, json, body_memory) = if is_small { scan() } else { Box::pin(run_on_thread(scan)).await }?;

        let pool = &self.executor.memory.parsed_requests;
        if tree_bytes > pool.share_bytes {
            return Err(RpcError::invalid_request(format!(
                "The request has too many JSON values: parsing it would take {}, and limits.memory allows {}.",
                ByteLimit(tree_bytes),
                ByteLimit(pool.share_bytes)
            )));
        }
        let batch_bytes = if json.starts_with('[') { get_max_batch_response_size(limits).0 } else { 0 };
        if tree_bytes + batch_bytes <= SMALL_BUFFER_BYTES {
            return Ok(DecodedRequest {
                incoming: message::parse_request(&json, max_batch)?,
                memory: Default::default(),
            });
        }
        let memory = Box::pin(timeout(limits.timeout.0, pool.reserve(caller_id, tree_bytes + batch_bytes))).await;
        let memory = memory.map_err(|_| RpcError::memory_exhausted())?;
        drop(body_memory);
        let parse = move || Ok(DecodedRequest { incoming: message::parse_request(&json, max_batch)?, memory });
        Box::pin(run_on_thread(parse)).await
    }
}
