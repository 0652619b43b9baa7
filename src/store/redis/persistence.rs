//! Waits until a write would survive a crash of Redis. Never uses `CONFIG`: managed services disable it, and other
//! applications may depend on the settings.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use redis::{Connection, ErrorKind, InfoDict, RedisError, RedisResult, cmd};

use super::circuit_breaker::COMMAND_TIMEOUT;

const PERSISTENCE_TIMEOUT: Duration = Duration::from_secs(60);
/// Redis has no notification for the end of a snapshot.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// For `WAIT` and `WAITAOF`. Longer than the interval of `appendfsync everysec`, and shorter than the read timeout.
const ACKNOWLEDGEMENT_TIMEOUT_MILLIS: u64 = COMMAND_TIMEOUT.as_millis() as u64 - 200;
/// A snapshot writes the data of every application, so a larger Redis gets one only for a revocation.
const MAX_ROUTINE_SNAPSHOT_BYTES: u64 = 128 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum WriteKind {
    Routine,
    Revocation,
}

/// The response to `INFO`. Fields vary with the version and the vendor.
pub struct ServerInfo(InfoDict);

impl ServerInfo {
    pub fn fetch(connection: &mut Connection) -> RedisResult<Self> {
        cmd("INFO").query(connection).map(Self)
    }

    /// `volatile-*` policies evict only keys with a TTL, which records do not have.
    pub fn check_eviction_policy(&self) -> Result<()> {
        let policy = self.get_text("maxmemory_policy");
        ensure!(
            !policy.starts_with("allkeys") || self.get_number("maxmemory") == 0,
            "`maxmemory-policy {policy}` can evict every token and grant; set `maxmemory-policy noeviction`"
        );
        Ok(())
    }

    fn get_number(&self, field: &str) -> u64 {
        self.0.get(field).unwrap_or_default()
    }

    fn get_text(&self, field: &str) -> String {
        self.0.get(field).unwrap_or_default()
    }

    fn is_saving(&self) -> bool {
        self.get_number("rdb_bgsave_in_progress") == 1
    }

    fn count_online_replicas(&self) -> usize {
        let is_online = |index: &u64| self.get_text(&format!("slave{index}")).contains("state=online");
        (0..self.get_number("connected_slaves")).filter(is_online).count()
    }
}

/// Covers the writes made on `connection`.
pub fn wait_until_durable(connection: &mut Connection, kind: WriteKind) -> Result<()> {
    let deadline = Instant::now() + PERSISTENCE_TIMEOUT;
    let info = ServerInfo::fetch(connection).context("INFO failed")?;
    let replica_count = info.count_online_replicas();
    if info.get_number("aof_enabled") == 1 {
        wait_for_append_only_file(connection, kind, deadline)?;
    } else if let Err(reason) = save_snapshot(connection, &info, kind, deadline)?
        && replica_count == 0
    {
        bail!("Redis has no append-only file and no replica, and {reason}; set `appendonly yes`");
    }
    if replica_count > 0 {
        // A failover may promote any replica.
        let acknowledged_count: usize =
            cmd("WAIT").arg(replica_count).arg(ACKNOWLEDGEMENT_TIMEOUT_MILLIS).query(connection)?;
        ensure!(
            acknowledged_count >= replica_count,
            "{acknowledged_count} of {replica_count} replicas acknowledged it"
        );
    }
    Ok(())
}

fn wait_for_append_only_file(connection: &mut Connection, kind: WriteKind, deadline: Instant) -> Result<()> {
    // Redis postpones writing during a slow fsync, and a newly enabled file is invalid until its first rewrite ends.
    poll_info(connection, deadline, |info| {
        let is_rewriting = info.get_number("aof_rewrite_in_progress") + info.get_number("aof_rewrite_scheduled") > 0;
        info.get_number("aof_buffer_length") == 0 && (info.get_number("aof_base_size") > 0 || !is_rewriting)
    })?;
    if kind == WriteKind::Revocation {
        match cmd("WAITAOF").arg(1).arg(0).arg(ACKNOWLEDGEMENT_TIMEOUT_MILLIS).query::<(u64, u64)>(connection) {
            Ok((0, _)) => bail!("Redis did not fsync its append-only file in time; set `appendfsync everysec`"),
            // The command exists since Redis 7.2.
            Err(error) if !is_rejection(&error) => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}

/// The inner error is the reason why no snapshot was started.
fn save_snapshot(
    connection: &mut Connection,
    info: &ServerInfo,
    kind: WriteKind,
    deadline: Instant,
) -> Result<Result<(), String>> {
    let used_bytes = info.get_number("used_memory");
    if kind == WriteKind::Routine && used_bytes > MAX_ROUTINE_SNAPSHOT_BYTES {
        return Ok(Err(format!("its {} MiB are too large for a snapshot at each write", used_bytes >> 20)));
    }
    // A snapshot in progress may predate the write. Any later one contains it, so concurrent writers share one.
    wait_for_snapshot(connection, info, deadline)?;
    let start_result = cmd("BGSAVE").exec(connection);
    let info = ServerInfo::fetch(connection)?;
    match start_result {
        Err(error) if !is_rejection(&error) => return Err(error.into()),
        Err(error) if !info.is_saving() => return Ok(Err(format!("it rejected BGSAVE ({error})"))),
        _ => {}
    }
    let status = wait_for_snapshot(connection, &info, deadline)?.get_text("rdb_last_bgsave_status");
    ensure!(status == "ok", "BGSAVE failed; the log of Redis has the cause");
    Ok(Ok(()))
}

/// Waits for the end of the snapshot, if any, that was in progress at the time of `earlier`.
fn wait_for_snapshot(connection: &mut Connection, earlier: &ServerInfo, deadline: Instant) -> Result<ServerInfo> {
    poll_info(connection, deadline, |info| {
        !info.is_saving() || info.get_number("rdb_saves") != earlier.get_number("rdb_saves")
    })
}

fn poll_info(
    connection: &mut Connection,
    deadline: Instant,
    is_complete: impl Fn(&ServerInfo) -> bool,
) -> Result<ServerInfo> {
    loop {
        let info = ServerInfo::fetch(connection)?;
        ensure!(info.get_text("role") != "slave", "Redis was demoted to a replica");
        if is_complete(&info) {
            return Ok(info);
        }
        ensure!(Instant::now() < deadline, "Redis did not write it to disk within {PERSISTENCE_TIMEOUT:?}");
        thread::sleep(POLL_INTERVAL);
    }
}

/// Whether Redis sent an error response, as it does for an unknown or forbidden command.
fn is_rejection(error: &RedisError) -> bool {
    matches!(error.kind(), ErrorKind::Server(_) | ErrorKind::Extension)
}
