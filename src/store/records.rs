//! Small JSON records, each with a format version. Every method blocks.

use std::{collections::HashMap, fmt, io, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

const FORMAT_VERSION: u32 = 1;
const JOURNAL_FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum RecordKind {
    Tokens,
    Grants,
    Keys,
    /// Named `EXPIRES.ID`, and swept once that time has passed.
    Ephemeral,
    Changes,
    /// The index of pending changes.
    Proposals,
}

impl RecordKind {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Tokens => "tokens",
            Self::Grants => "grants",
            Self::Keys => "keys",
            Self::Ephemeral => "passing",
            Self::Changes => "changes",
            Self::Proposals => "proposals",
        }
    }

    fn get_format_version(self) -> u32 {
        if matches!(self, Self::Changes | Self::Proposals) { JOURNAL_FORMAT_VERSION } else { FORMAT_VERSION }
    }
}

/// Storage for records. `Display` gives its path or address, for error messages.
pub(super) trait RecordBackend: fmt::Display + Send + Sync {
    fn read_record(&self, kind: RecordKind, name: &str) -> io::Result<Option<Vec<u8>>>;
    /// Does nothing, and returns false, unless the record is still `before`.
    fn compare_and_swap(
        &self,
        kind: RecordKind,
        name: &str,
        before: Option<&[u8]>,
        after: Option<&[u8]>,
    ) -> io::Result<bool>;
    fn list_names(&self, kind: RecordKind) -> io::Result<Vec<String>>;

    /// Each name with the record's size in bytes.
    fn list_sizes(&self, kind: RecordKind) -> io::Result<Vec<(String, usize)>>;
    /// Need not be durable or atomic.
    fn remove_expired(&self, kind: RecordKind, names: &[String]) -> io::Result<()>;

    // The defaults suit a backend whose writes are always durable when they return.
    fn sync_revocations(&self) -> io::Result<()> {
        Ok(())
    }

    fn check_durability(&self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
pub struct Records(pub(super) Arc<dyn RecordBackend>);

#[derive(Serialize, Deserialize)]
struct VersionedRecord<T> {
    format: u32,
    #[serde(flatten)]
    record: T,
}

impl Records {
    /// A name may come from a client. An invalid name gives `None`.
    pub fn get<T: DeserializeOwned>(&self, kind: RecordKind, name: &str) -> io::Result<Option<T>> {
        if !is_valid_name(name) {
            return Ok(None);
        }
        let read = || self.0.read_record(kind, name)?.as_deref().map(|bytes| decode_record(kind, bytes)).transpose();
        read().map_err(|error| self.add_context(error, kind, name))
    }

    /// Applies `change` atomically across all daemons. It may run more than once.
    pub fn update<T: Serialize + DeserializeOwned, R>(
        &self,
        kind: RecordKind,
        name: &str,
        mut change: impl FnMut(&mut Option<T>) -> R,
    ) -> io::Result<R> {
        if !is_valid_name(name) {
            return Ok(change(&mut None));
        }
        let mut update = || loop {
            let before = self.0.read_record(kind, name)?;
            let mut record = before.as_deref().map(|bytes| decode_record(kind, bytes)).transpose()?;
            let result = change(&mut record);
            let after = record
                .map(|record| serde_json::to_vec(&VersionedRecord { format: kind.get_format_version(), record }))
                .transpose()?;
            if after == before || self.0.compare_and_swap(kind, name, before.as_deref(), after.as_deref())? {
                return Ok(result);
            }
        };
        update().map_err(|error| self.add_context(error, kind, name))
    }

    /// Returns false if a record named `name` exists.
    pub fn create(&self, kind: RecordKind, name: &str, record: &impl Serialize) -> io::Result<bool> {
        let bytes = serde_json::to_vec(&VersionedRecord { format: kind.get_format_version(), record })?;
        self.0.compare_and_swap(kind, name, None, Some(&bytes)).map_err(|error| self.add_context(error, kind, name))
    }

    pub fn remove(&self, kind: RecordKind, name: &str) -> io::Result<()> {
        self.update(kind, name, |record: &mut Option<serde_json::Value>| *record = None)
    }

    pub fn list_names(&self, kind: RecordKind) -> io::Result<Vec<String>> {
        let mut names = self.0.list_names(kind).map_err(|error| self.add_context(error, kind, ""))?;
        names.retain(|name| is_valid_name(name));
        Ok(names)
    }

    /// Each name with the record's size in bytes.
    pub fn list_sizes(&self, kind: RecordKind) -> io::Result<Vec<(String, usize)>> {
        self.0.list_sizes(kind).map_err(|error| self.add_context(error, kind, ""))
    }

    /// For a sweep, which would repeat a removal that a crash undid. `names` must come from this store.
    pub fn remove_expired(&self, kind: RecordKind, names: &[String]) -> io::Result<()> {
        self.0.remove_expired(kind, names).map_err(|error| self.add_context(error, kind, ""))
    }

    /// Each record with its name. A corrupt record is logged and skipped, so that it cannot hide the others.
    pub fn list_records<T: DeserializeOwned>(&self, kind: RecordKind) -> io::Result<Vec<(String, T)>> {
        let mut records = Vec::new();
        for name in self.list_names(kind)? {
            match self.get(kind, &name) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => log::warn!("{error}"),
                record => records.extend(record?.map(|record| (name, record))),
            }
        }
        Ok(records)
    }

    /// A write that revokes a token or grant fails unless it is durable, but stays in effect. Call this before
    /// acknowledging a revocation that found nothing left to revoke, since it may be the retry of such a write.
    pub fn sync_revocations(&self) -> io::Result<()> {
        self.0.sync_revocations().map_err(|error| io::Error::new(error.kind(), format!("{self}: {error}")))
    }

    /// Fails if the configuration of the backend lets it lose records.
    pub fn check_durability(&self) -> io::Result<()> {
        self.0.check_durability()
    }

    pub fn sweep_ephemeral(&self, cutoff_time: u64) -> io::Result<()> {
        let is_expired = |name: &String| {
            name.split('.').next().and_then(|time| time.parse().ok()).is_some_and(|time: u64| time < cutoff_time)
        };
        let mut names = self.list_names(RecordKind::Ephemeral)?;
        names.retain(is_expired);
        self.remove_expired(RecordKind::Ephemeral, &names)
    }

    fn add_context(&self, error: io::Error, kind: RecordKind, name: &str) -> io::Error {
        io::Error::new(error.kind(), format!("cannot use {}/{name} in {self}: {error}", kind.as_str()))
    }
}

impl fmt::Display for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn is_valid_name(name: &str) -> bool {
    let has_safe_characters =
        name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.'));
    has_safe_characters && (1..=100).contains(&name.len()) && !name.starts_with('.')
}

/// Rejects a record in a newer format, which would otherwise be misread or overwritten.
fn decode_record<T: DeserializeOwned>(kind: RecordKind, bytes: &[u8]) -> io::Result<T> {
    let to_invalid_data = |reason: String| io::Error::new(io::ErrorKind::InvalidData, reason);
    let to_parse_error = |error: serde_json::Error| {
        to_invalid_data(format!("the record is damaged: invalid JSON at column {}", error.column()))
    };
    match serde_json::from_slice::<VersionedRecord<serde_json::Value>>(bytes).map_err(to_parse_error)? {
        VersionedRecord { format, record } if format == kind.get_format_version() => {
            serde_json::from_value(record).map_err(to_parse_error)
        }
        VersionedRecord { format, .. } => {
            Err(to_invalid_data(format!("the record has format {format}, which needs a newer mcpman")))
        }
    }
}

/// For commands that persist no state.
#[derive(Default)]
struct MemoryBackend(Mutex<HashMap<(RecordKind, String), Vec<u8>>>);

impl Default for Records {
    fn default() -> Self {
        Self(Arc::new(MemoryBackend::default()))
    }
}

impl RecordBackend for MemoryBackend {
    fn read_record(&self, kind: RecordKind, name: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.lock().get(&(kind, name.into())).cloned())
    }

    fn compare_and_swap(
        &self,
        kind: RecordKind,
        name: &str,
        before: Option<&[u8]>,
        after: Option<&[u8]>,
    ) -> io::Result<bool> {
        let (mut records, key) = (self.0.lock(), (kind, name.into()));
        if records.get(&key).map(Vec::as_slice) != before {
            return Ok(false);
        }
        records.remove(&key);
        records.extend(after.map(|bytes| (key, bytes.into())));
        Ok(true)
    }

    fn list_names(&self, kind: RecordKind) -> io::Result<Vec<String>> {
        Ok(self.0.lock().keys().filter(|(other, _)| *other == kind).map(|(_, name)| name.clone()).collect())
    }

    fn list_sizes(&self, kind: RecordKind) -> io::Result<Vec<(String, usize)>> {
        let records = self.0.lock();
        let matching = records.iter().filter(|((other, _), _)| *other == kind);
        Ok(matching.map(|((_, name), bytes)| (name.clone(), bytes.len())).collect())
    }

    fn remove_expired(&self, kind: RecordKind, names: &[String]) -> io::Result<()> {
        self.0.lock().retain(|(other, name), _| *other != kind || !names.contains(name));
        Ok(())
    }
}

impl fmt::Display for MemoryBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("memory")
    }
}
