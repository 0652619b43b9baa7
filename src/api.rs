//! The public Rust API.

use std::{path::Path, sync::Arc};

use crate::{
    catalog::{DefinitionError, Entry, EntryKind, Error, Prompt, Resource, Tool},
    config::{Document, ServerInfo, Storage},
    daemon::{self, ShutdownSignals, build::build_server, listener::Listener},
    execution::{ConfigSnapshot, create_list_changes_tool, create_undo_change_tool},
    server::{self, ServerEvent},
};

/// An MCP server. Clones share one catalog, which may change while it serves.
///
/// It has the same defaults as the `mcpman` command, and writes its call log through the `log` crate.
#[derive(Clone)]
pub struct Server {
    shared: Arc<server::Server>,
    storage: Storage,
}

/// Where to serve.
pub enum Transport {
    /// A socket's path, or `HOST:PORT`.
    FastCgi(String),
    /// `HOST:PORT`.
    Http(String),
    Stdio,
}

impl Server {
    pub fn new(name: &str, version: &str) -> Self {
        let mut snapshot = ConfigSnapshot::default();
        snapshot.settings.info = ServerInfo { name: name.into(), version: version.into() };
        Self { shared: server::Server::new(snapshot), storage: Storage::default() }
    }

    /// Starts from a configuration file: its settings, limits and declared entries.
    pub fn from_config(path: impl AsRef<Path>) -> Result<Self, Error> {
        let build = build_server(&Document::read(path.as_ref())?)?;
        Ok(Self { shared: server::Server::new(build.snapshot), storage: build.storage })
    }

    /// Tells models how to use this server.
    pub fn instructions(self, instructions: &str) -> Self {
        self.shared.executor.edit_snapshot(|snapshot| snapshot.settings.instructions = Some(instructions.into()));
        self
    }

    /// Accepts callers without a token. They cannot use tools that write.
    pub fn anonymous(self) -> Self {
        self.shared.executor.edit_snapshot(|snapshot| snapshot.settings.anonymous = true);
        self
    }

    /// Adds the tools `list_changes` and `undo_change`.
    pub fn add_change_tools(&self) -> Result<(), Error> {
        self.insert_entry(create_list_changes_tool(), ServerEvent::Tools)?;
        self.insert_entry(create_undo_change_tool(), ServerEvent::Tools)
    }

    /// Where sessions, tokens and changes are stored, instead of `var`.
    pub fn state_dir(self, path: impl AsRef<Path>) -> Self {
        Self { storage: Storage::from_state_directory(path.as_ref().into()), ..self }
    }

    /// Adds a tool, or replaces the one of that name. Fails if its name or a schema is not valid.
    pub fn add_tool(&self, tool: Tool) -> Result<(), Error> {
        self.insert_entry(tool.into_entry(), ServerEvent::Tools)
    }

    pub fn add_prompt(&self, prompt: Prompt) -> Result<(), Error> {
        self.insert_entry(prompt.into_entry(), ServerEvent::Prompts)
    }

    pub fn add_resource(&self, resource: Resource) -> Result<(), Error> {
        self.insert_entry(resource.into_entry(), ServerEvent::Resources)
    }

    /// Calls in flight finish. Fails if there is no such tool.
    pub fn remove_tool(&self, name: &str) -> Result<(), Error> {
        self.remove_entry(&[EntryKind::Tool], name, ServerEvent::Tools)
    }

    pub fn remove_prompt(&self, name: &str) -> Result<(), Error> {
        self.remove_entry(&[EntryKind::Prompt], name, ServerEvent::Prompts)
    }

    /// `uri` is the URI or template that the resource was added with.
    pub fn remove_resource(&self, uri: &str) -> Result<(), Error> {
        self.remove_entry(&[EntryKind::Resource, EntryKind::ResourceTemplate], uri, ServerEvent::Resources)
    }

    /// Tells the clients that subscribed to `uri` to read it again.
    pub fn resource_updated(&self, uri: &str) {
        self.shared.listeners.broadcast_event(ServerEvent::ResourceUpdated(uri.into()));
    }

    /// Serves until SIGTERM or SIGINT, or the end of standard input, and then lets calls in flight finish.
    ///
    /// To serve on several transports, await several of these together.
    pub async fn serve(&self, transport: Transport) -> Result<(), Error> {
        let signals = ShutdownSignals::new()?;
        let listener = match transport {
            Transport::FastCgi(address) => Listener::bind_fastcgi(&address)?,
            Transport::Http(address) => Listener::bind_http(&address)?,
            Transport::Stdio => {
                self.shared.open_journal(&self.storage)?;
                return Ok(signals.serve_stdio(&self.shared).await?);
            }
        };
        daemon::start_listeners(&self.shared, &self.storage, vec![listener])?;
        signals.serve_until_shutdown(&self.shared).await;
        Ok(())
    }

    fn insert_entry(&self, entry: Result<Entry, DefinitionError>, change: ServerEvent) -> Result<(), Error> {
        let entry = entry.map_err(Error::other)?;
        self.shared.executor.edit_snapshot(|snapshot| snapshot.catalog.insert_entry(entry));
        self.shared.listeners.broadcast_event(change);
        Ok(())
    }

    fn remove_entry(&self, kinds: &[EntryKind], key: &str, change: ServerEvent) -> Result<(), Error> {
        let remove = |snapshot: &mut ConfigSnapshot| kinds.iter().any(|kind| snapshot.catalog.remove_entry(*kind, key));
        if !self.shared.executor.edit_snapshot(remove) {
            return Err(Error::not_found(format!("there is no {key:?} to remove")));
        }
        self.shared.listeners.broadcast_event(change);
        Ok(())
    }
}
