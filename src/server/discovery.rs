//! `search_tools` and `describe_tool`, which the server answers from its catalog, and the indirect calls.

use std::sync::Arc;

use serde_json::Value;

use super::request_context::RequestContext;
use crate::{
    catalog::{
        Entry, EntryKind, Error, ErrorKind,
        search::{DiscoveryTool, describe_tool, format_hits},
    },
    protocol::{Object, content::Output, json, json_tokens::has_inexact_number, truncate_text},
    runtime::run_on_thread,
    telemetry::{CallOutcome, CallRecord, format_arguments},
};

const MAX_HIT_COUNT: usize = 10;

impl RequestContext<'_> {
    /// Returns the listings of the discovery tools that the caller needs, if it may use `tools`.
    pub(super) fn list_discovery_tools(&self, tools: &[&Arc<Entry>]) -> Vec<String> {
        let (catalog, settings) = (&self.snapshot.catalog, &self.snapshot.settings);
        let is_needed = |tool: &DiscoveryTool| match tool {
            DiscoveryTool::CallWrite => tools.iter().any(|tool| tool.is_write()),
            DiscoveryTool::Describe => catalog.is_searched() || tools.iter().any(|tool| catalog.is_shortened(tool)),
            _ => true,
        };
        let available = DiscoveryTool::ALL.into_iter().filter_map(|tool| catalog.find_discovery_tool(tool.get_name()));
        let limits_results = settings.limits.result_size.is_some();
        let build_listing = |tool: DiscoveryTool| tool.build_listing(&settings.info.name, tools.len(), limits_results);
        available.filter(is_needed).map(build_listing).collect()
    }

    /// Returns the tool that `call_tool` or `call_write_tool` names, and its arguments.
    pub(super) fn resolve_indirect_call(
        &self,
        caller_tool: DiscoveryTool,
        mut arguments: Object,
    ) -> Result<(Arc<Entry>, Object), Error> {
        let reject = |reason: &str| Error::bad_arguments(format!("Invalid arguments: {reason}."));
        let (name, inner) = (arguments.shift_remove("name"), arguments.shift_remove("arguments"));
        let name = name.as_ref().and_then(Value::as_str).ok_or_else(|| reject("`name` must be a tool's name"))?;
        let tool = self.find_usable_tool(name).inspect_err(|_| {
            CallRecord::log_unknown_entry(&self.peer.principal.name, EntryKind::Tool.as_str(), name);
        })?;
        if tool.is_write() && caller_tool != DiscoveryTool::CallWrite {
            return Err(Error::new(format!("{name} changes something, so it was not called. Use call_write_tool.")));
        }
        if let Some(key) = arguments.keys().next() {
            return Err(reject(&format!("{:?} belongs inside `arguments`", truncate_text(key, 100))));
        }
        let text = inner.as_ref().and_then(Value::as_str);
        if self.request.inexact_argument.is_some() || text.is_some_and(has_inexact_number) {
            return Err(reject("`arguments` contains a number with more digits than can be passed on exactly"));
        }
        let parsed = text.and_then(|text| json::parse(text, self.snapshot.settings.limits.json_depth).ok());
        match parsed.or(inner) {
            Some(Value::Object(inner)) => Ok((tool, inner)),
            None | Some(Value::Null) => Ok((tool, Object::new())),
            Some(_) => Err(reject("`arguments` must be an object")),
        }
    }

    /// Answers `search_tools` or `describe_tool`, within the rate limit, and logs the call.
    pub(super) async fn query_catalog(&mut self, tool: DiscoveryTool, arguments: Object) -> Result<(), Error> {
        let (executor, limits) = (&self.server.executor, &self.snapshot.settings.limits);
        let (kind, name) = (EntryKind::Tool.as_str(), Arc::<str>::from(tool.get_name()));
        let logged = format_arguments(arguments.iter().map(|(key, value)| (&**key, value)), limits.logged_arguments.0);
        let record = CallRecord::new(executor.metrics.clone(), &self.peer.principal.name, kind, name.clone(), logged);
        let result = async {
            executor.count_call((self.peer.principal.id.clone(), kind, name), limits.rate).await?;
            let max_depth = limits.json_depth;
            let validate = move || tool.get_validator().validate(arguments, None, max_depth);
            let arguments = if self.request_memory.is_empty() { validate() } else { run_on_thread(validate).await };
            self.build_answer(tool, &arguments?).await
        };
        let output = result.await.inspect_err(|error| {
            let outcome =
                if error.kind() == ErrorKind::InvalidArguments { CallOutcome::Invalid } else { CallOutcome::Error };
            record.set_outcome(outcome, Some(&error.to_string()));
        })?;
        record.set_outcome(CallOutcome::Ok, None);
        output.write_to(&mut self.result, false);
        Ok(())
    }

    async fn build_answer(&self, tool: DiscoveryTool, arguments: &Object) -> Result<Output, Error> {
        let get_text = |name: &str| arguments.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
        if tool == DiscoveryTool::Describe {
            let (entry, path) = (self.find_usable_tool(&get_text("name"))?, get_text("path"));
            return run_on_thread(move || describe_tool(&entry, &path).map(Output::from)).await;
        }
        let (snapshot, principal, query) = (self.server.get_snapshot(), self.peer.principal.clone(), get_text("query"));
        let search = move || {
            let hits =
                snapshot.catalog.get_search_index().search(&query, MAX_HIT_COUNT, |tool| principal.can_use(tool));
            let note = hits.is_empty().then(|| "No tool matches. Try the words that the API would use.".to_owned());
            note.into_iter().fold(Output::from(format_hits(&hits)), Output::with_note)
        };
        Ok(run_on_thread(search).await)
    }

    fn find_usable_tool(&self, name: &str) -> Result<Arc<Entry>, Error> {
        let tool = self.snapshot.catalog.get_entry(EntryKind::Tool, name);
        let tool = tool.filter(|tool| self.peer.principal.can_use(tool));
        tool.cloned().ok_or_else(|| Error::not_found(self.describe_unknown_entry(EntryKind::Tool, name)))
    }

    /// An entry that the caller may not use is indistinguishable from one that does not exist.
    pub(super) fn describe_unknown_entry(&self, kind: EntryKind, name: &str) -> String {
        let suggestion = self.snapshot.catalog.suggest_name(kind, name, |entry| self.peer.principal.can_use(entry));
        format!("Unknown {}: {:?}.{suggestion}", kind.as_str(), truncate_text(name, 100))
    }
}
