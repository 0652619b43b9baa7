//! Records in Redis, as one hash for each kind. Every method blocks.

use std::{
    fmt, io,
    sync::{Arc, LazyLock, Once},
};

use redis::{Cmd, Commands, Connection, FromRedisValue, Script, ScriptInvocation};
use serde::Deserialize;
use uuid::Uuid;

use super::{
    client::{Idempotency, Redis},
    persistence::{ServerInfo, WriteKind, wait_until_durable},
};
use crate::store::{
    records::{RecordBackend, RecordKind},
    system::get_unix_time,
};

/// Exists from a revocation until it is known to be durable, so that a retry on any daemon is not acknowledged early.
const UNSYNCED_MARKER: &str = "unsynced";

/// Keeps a sweep from delaying other commands.
const MAX_BATCH_SIZE: usize = 1000;

/// An empty string stands for no record, or no marker. A revocation deletes first, since a full Redis lets a script
/// continue once it has written.
static COMPARE_AND_SWAP: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local name, before, after, marker = unpack(ARGV)
        if (redis.call('HGET', KEYS[1], name) or '') ~= before then return 0 end
        if after == '' or marker ~= '' then redis.call('HDEL', KEYS[1], name) end
        if after ~= '' then redis.call('HSET', KEYS[1], name, after) end
        if marker ~= '' then redis.call('SET', KEYS[2], marker) end
        return 1",
    )
});

static DELETE_IF_EQUAL: LazyLock<Script> =
    LazyLock::new(|| Script::new("if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"));

pub struct RedisRecords(pub Arc<Redis>);

impl RecordBackend for RedisRecords {
    fn read_record(&self, kind: RecordKind, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.run_query(Cmd::hget(self.0.build_key(kind.as_str()), name))
    }

    fn compare_and_swap(
        &self,
        kind: RecordKind,
        name: &str,
        before: Option<&[u8]>,
        after: Option<&[u8]>,
    ) -> io::Result<bool> {
        let mut script = COMPARE_AND_SWAP.key(self.0.build_key(kind.as_str()));
        script.key(self.0.build_key(UNSYNCED_MARKER));
        script.arg(name).arg(before.unwrap_or_default()).arg(after.unwrap_or_default());
        match classify_write(kind, before, after, get_unix_time()) {
            Some(WriteKind::Revocation) => {
                let marker = Uuid::new_v4().to_string();
                script.arg(&marker);
                let (is_swapped, mut connection) = self.0.run_on_new_connection(|redis| script.invoke(redis))?;
                if is_swapped {
                    self.persist_revocation(&mut connection, &marker)?;
                }
                Ok(is_swapped)
            }
            Some(WriteKind::Routine) => self.write_routine(script.arg(""), before.is_none()),
            None => {
                script.arg("");
                let script = Arc::new(script);
                self.0.run_command_blocking(Idempotency::NonIdempotent, move |mut connection| {
                    let script = script.clone();
                    async move { script.invoke_async(&mut connection).await }
                })
            }
        }
    }

    fn list_names(&self, kind: RecordKind) -> io::Result<Vec<String>> {
        self.run_query(Cmd::hkeys(self.0.build_key(kind.as_str())))
    }

    fn list_sizes(&self, kind: RecordKind) -> io::Result<Vec<(String, usize)>> {
        let (key, mut sizes) = (self.0.build_key(kind.as_str()), Vec::new());
        for names in self.list_names(kind)?.chunks(MAX_BATCH_SIZE) {
            let mut pipeline = redis::pipe();
            names.iter().for_each(|name| _ = pipeline.cmd("HSTRLEN").arg(&key).arg(name));
            let lengths: Vec<usize> = self.0.run_command_blocking(Idempotency::Idempotent, move |mut connection| {
                let pipeline = pipeline.clone();
                async move { pipeline.query_async(&mut connection).await }
            })?;
            sizes.extend(names.iter().cloned().zip(lengths));
        }
        Ok(sizes)
    }

    fn remove_expired(&self, kind: RecordKind, names: &[String]) -> io::Result<()> {
        let key = self.0.build_key(kind.as_str());
        names.chunks(MAX_BATCH_SIZE).try_for_each(|names| self.run_query(Cmd::hdel(&key, names)))
    }

    fn sync_revocations(&self) -> io::Result<()> {
        if self.run_query(Cmd::exists(self.0.build_key(UNSYNCED_MARKER)))? {
            self.sync_all()?;
        }
        Ok(())
    }

    fn check_durability(&self) -> io::Result<()> {
        let (info, mut connection) = self.0.run_on_new_connection(ServerInfo::fetch)?;
        let result =
            info.check_eviction_policy().and_then(|()| wait_until_durable(&mut connection, WriteKind::Routine));
        result.map_err(|error| io::Error::other(format!("{error:#}")))
    }
}

impl RedisRecords {
    fn run_query<T: FromRedisValue + Send + 'static>(&self, query: Cmd) -> io::Result<T> {
        self.0.run_command_blocking(Idempotency::Idempotent, move |mut connection| {
            let query = query.clone();
            async move { query.query_async(&mut connection).await }
        })
    }

    /// Succeeds even if the write is not durable: it has taken effect, and failing would sign the caller out now.
    fn write_routine(&self, script: &ScriptInvocation, is_new: bool) -> io::Result<bool> {
        static WARNING: Once = Once::new();
        let (result, mut connection) = self.0.run_on_new_connection(|connection| {
            // An ACL may forbid INFO, which the warning below reports.
            if is_new
                && let Ok(info) = ServerInfo::fetch(connection)
                && let Err(error) = info.check_eviction_policy()
            {
                return Ok(Err(io::Error::other(error)));
            }
            script.invoke(connection).map(Ok)
        })?;
        let is_swapped = result?;
        if is_swapped && let Err(error) = wait_until_durable(&mut connection, WriteKind::Routine) {
            WARNING.call_once(|| log::warn!("a crash of {self} could lose a recent write: {error:#}"));
        }
        Ok(is_swapped)
    }

    /// Rewrites the marker, since `WAIT` and `WAITAOF` cover only what precedes a write on their own connection.
    fn sync_all(&self) -> io::Result<()> {
        let (key, marker) = (self.0.build_key(UNSYNCED_MARKER), Uuid::new_v4().to_string());
        let ((), mut connection) = self.0.run_on_new_connection(|connection| connection.set(key, &marker))?;
        self.persist_revocation(&mut connection, &marker)
    }

    fn persist_revocation(&self, connection: &mut Connection, marker: &str) -> io::Result<()> {
        wait_until_durable(connection, WriteKind::Revocation).map_err(|error| {
            io::Error::other(format!("the revocation is in effect, but a crash of Redis could undo it: {error:#}"))
        })?;
        // A marker that remains costs one redundant sync.
        _ = DELETE_IF_EQUAL.key(self.0.build_key(UNSYNCED_MARKER)).arg(marker).invoke::<()>(connection);
        Ok(())
    }
}

impl fmt::Display for RedisRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A revocation removes a live token or grant, or makes it expire. `None` is a removal that a sweep would repeat.
fn classify_write(kind: RecordKind, before: Option<&[u8]>, after: Option<&[u8]>, now: u64) -> Option<WriteKind> {
    #[derive(Deserialize)]
    struct Expiry {
        expires: Option<u64>,
    }
    let is_live = |record: &[u8]| {
        serde_json::from_slice(record).ok().and_then(|expiry: Expiry| expiry.expires).is_none_or(|time| now < time)
    };
    let is_credential = matches!(kind, RecordKind::Tokens | RecordKind::Grants);
    if is_credential && before.is_some_and(is_live) && !after.is_some_and(is_live) {
        return Some(WriteKind::Revocation);
    }
    after.map(|_| WriteKind::Routine)
}
