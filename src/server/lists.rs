//! The list methods, and completion.

use serde_json::{Value, json};
use tokio::time::timeout;

use super::request_context::RequestContext;
use crate::{
    catalog::EntryKind,
    protocol::{error::RpcError, truncate_text},
    runtime::SMALL_BUFFER_BYTES,
};

/// Short, because a client that does not listen has no other way to learn of a reload.
pub const LIST_TTL_MS: u64 = 60_000;
/// The specification's limit.
const MAX_COMPLETION_COUNT: usize = 100;

impl RequestContext<'_> {
    pub async fn list_entries(&mut self, kind: EntryKind, field_name: &str) -> Result<(), RpcError> {
        let (principal, limits) = (&self.peer.principal, &self.snapshot.settings.limits);
        let entries = self.snapshot.catalog.iter_entries(kind).filter(|entry| principal.can_use(entry));
        let entries: Vec<_> = entries.collect();
        let discovery_listings = if kind == EntryKind::Tool { self.list_discovery_tools(&entries) } else { Vec::new() };
        let listings =
            entries.iter().filter(|entry| self.snapshot.catalog.is_listed(entry)).map(|entry| &entry.listing);
        let listings: Vec<_> = discovery_listings.iter().chain(listings).collect();
        let start = match self.request.params.get("cursor") {
            None | Some(Value::Null) => Some(0),
            Some(cursor) => cursor.as_str().and_then(|text| if text.is_empty() { Some(0) } else { text.parse().ok() }),
        };
        let start = start.filter(|start| *start <= listings.len());
        let start =
            start.ok_or_else(|| RpcError::invalid_params("The cursor is not valid. List again without one."))?;
        let end = listings.len().min(start.saturating_add(limits.page_size));

        let byte_count = listings[start..end].iter().map(|listing| listing.len() + 1).sum();
        if byte_count > SMALL_BUFFER_BYTES {
            let memory = self.server.executor.memory.responses.reserve(&principal.id, byte_count);
            let memory = Box::pin(timeout(limits.timeout.0, memory)).await;
            self.response_memory = memory.map_err(|_| RpcError::memory_exhausted())?;
        }
        let json = self.result.begin_field(field_name);
        json.push(b'[');
        for (index, listing) in listings[start..end].iter().enumerate() {
            json.extend((index > 0).then_some(b','));
            json.extend(listing.as_bytes());
        }
        json.push(b']');
        if end < listings.len() {
            self.result.write_field("nextCursor", &end.to_string());
        }
        // Even on a public server, a token may see more than an anonymous caller does.
        self.result.write_cache_hints(LIST_TTL_MS, false);
        Ok(())
    }

    pub fn complete_argument(&mut self) -> Result<(), RpcError> {
        let get_string = |object: &str, key: &str| self.request.params.get(object)?[key].as_str();
        let (Some(name), Some(prefix)) = (get_string("argument", "name"), get_string("argument", "value")) else {
            return Err(RpcError::invalid_params("params.argument needs a name and a value."));
        };
        let key = get_string("ref", "name").or(get_string("ref", "uri")).unwrap_or_default();
        let kinds: &[EntryKind] = match get_string("ref", "type") {
            Some("ref/prompt") => &[EntryKind::Prompt],
            Some("ref/resource") => &[EntryKind::ResourceTemplate, EntryKind::Resource],
            _ => &[],
        };
        let entry = kinds.iter().find_map(|kind| self.snapshot.catalog.get_entry(*kind, key));
        let entry = entry.filter(|entry| self.peer.principal.can_use(entry)).ok_or_else(|| {
            RpcError::invalid_params(format!("There is no prompt or resource {:?}.", truncate_text(key, 100)))
        })?;
        let mut values = entry.complete_argument(name, prefix);
        let total = values.len();
        values.truncate(MAX_COMPLETION_COUNT);
        self.result
            .write_field("completion", &json!({ "values": values, "total": total, "hasMore": total > values.len() }));
        Ok(())
    }
}
