//! The `[limits]` table, and the syntax of durations, sizes and rates.

use std::{fmt, num::NonZeroU32, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub rate: Rate,
    pub sign_in_rate: Rate,
    pub timeout: PositiveDuration,
    pub input_timeout: PositiveDuration,
    pub client_timeout: PositiveDuration,
    pub connect_timeout: PositiveDuration,
    pub upstream_connection_age: PositiveDuration,
    pub shutdown_timeout: PositiveDuration,
    pub idle_connection: PositiveDuration,
    pub heartbeat: PositiveDuration,
    pub session_idle: PositiveDuration,
    pub access_token_life: PositiveDuration,
    pub grant_idle: PositiveDuration,
    pub sign_in_recheck: PositiveDuration,
    #[serde(deserialize_with = "deserialize_count")]
    pub grants: usize,
    #[serde(deserialize_with = "deserialize_count")]
    pub pending_changes: usize,
    pub pending_timeout: PositiveDuration,
    pub history_age: PositiveDuration,
    pub history_size: ByteLimit,
    pub memory: Option<ByteLimit>,
    pub request_size: ByteLimit,
    pub header_size: ByteLimit,
    pub response_size: ByteLimit,
    pub result_size: Option<ByteLimit>,
    pub logged_arguments: ByteLimit,
    pub cache_size: ByteLimit,
    pub sql_length: ByteLimit,
    pub sql_size: ByteLimit,
    pub sql_blob: ByteLimit,
    pub sql_memory: ByteLimit,
    #[serde(deserialize_with = "deserialize_count")]
    pub sql_rows: usize,
    #[serde(deserialize_with = "deserialize_count")]
    pub sql_readers: usize,
    #[serde(deserialize_with = "deserialize_depth")]
    pub json_depth: usize,
    #[serde(deserialize_with = "deserialize_count")]
    pub batch: usize,
    #[serde(deserialize_with = "deserialize_count")]
    pub calls: usize,
    pub streams: usize,
    pub listeners: usize,
    pub listeners_per_token: usize,
    #[serde(deserialize_with = "deserialize_count")]
    pub connections: usize,
    #[serde(deserialize_with = "deserialize_count")]
    pub upstream_connections: usize,
    #[serde(deserialize_with = "deserialize_count")]
    pub sessions: usize,
    pub subscriptions: usize,
    #[serde(deserialize_with = "deserialize_count")]
    pub page_size: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let seconds = |seconds| PositiveDuration(Duration::from_secs(seconds));
        Self {
            rate: Rate::Limited { calls: 600, per: Duration::from_secs(60) },
            sign_in_rate: Rate::Limited { calls: 60, per: Duration::from_secs(60) },
            timeout: seconds(15),
            input_timeout: seconds(300),
            client_timeout: seconds(30),
            connect_timeout: seconds(5),
            upstream_connection_age: seconds(60),
            // systemd kills the process after 90 seconds.
            shutdown_timeout: seconds(30),
            idle_connection: seconds(300),
            // Behind Apache, only a write reveals that a client has left, so this is how long it keeps a worker.
            heartbeat: seconds(10),
            session_idle: seconds(24 * 3600),
            access_token_life: seconds(3600),
            grant_idle: seconds(30 * 24 * 3600),
            sign_in_recheck: seconds(60),
            grants: 100,
            pending_changes: 100,
            pending_timeout: seconds(24 * 3600),
            history_age: seconds(90 * 24 * 3600),
            history_size: ByteLimit(256 << 20),
            memory: None,
            request_size: ByteLimit(4 << 20),
            header_size: ByteLimit(64 << 10),
            response_size: ByteLimit(2 << 20),
            result_size: None,
            logged_arguments: ByteLimit(512),
            cache_size: ByteLimit(16 << 20),
            sql_length: ByteLimit(100_000),
            // About 25,000 tokens, which is as much as clients pass on from one call.
            sql_size: ByteLimit(100_000),
            sql_blob: ByteLimit(16 << 10),
            sql_memory: ByteLimit(256 << 20),
            sql_rows: 500,
            sql_readers: 8,
            json_depth: 64,
            batch: 100,
            // Each call and stream holds one of Apache's 150 workers, and the site needs some too.
            calls: 64,
            streams: 32,
            listeners: 16,
            listeners_per_token: 4,
            // Above the connections that Apache keeps, and below the usual 1024 descriptors.
            connections: 512,
            upstream_connections: 32,
            sessions: 100_000,
            subscriptions: 100,
            // Some clients never ask for a second page.
            page_size: usize::MAX,
        }
    }
}

impl Limits {
    /// Unless it is set, the budget is 192 MiB, or more if a size limit was raised.
    pub fn get_memory_budget(&self) -> usize {
        let default_bytes = (96 * self.response_size.0).max(48 * self.request_size.0).max(192 << 20);
        self.memory.map_or(default_bytes, |limit| limit.0)
    }
}

fn deserialize_count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let count = NonZeroU32::deserialize(deserializer)
        .map_err(|_| D::Error::custom("expected an integer from 1 to 4294967295"))?;
    Ok(count.get() as usize)
}

fn deserialize_depth<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    // serde_json stops at 128, and a request's own wrapping takes four levels.
    Some(deserialize_count(deserializer)?)
        .filter(|depth| (8..=120).contains(depth))
        .ok_or(D::Error::custom("expected a depth from 8 to 120"))
}

fn deserialize_text<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: fn(&str) -> Option<T>,
    error_message: &str,
) -> Result<T, D::Error> {
    String::deserialize(deserializer)
        .ok()
        .and_then(|text| parse(text.trim()))
        .ok_or_else(|| D::Error::custom(error_message))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PositiveDuration(pub Duration);

impl PositiveDuration {
    /// Keeps deadlines from overflowing.
    pub const MAX: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

    pub fn parse(text: &str) -> Option<Self> {
        let range = Duration::from_millis(1)..=Self::MAX;
        humantime::parse_duration(text).ok().filter(|duration| range.contains(duration)).map(Self)
    }
}

impl<'de> Deserialize<'de> for PositiveDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(
            deserializer,
            Self::parse,
            r#"expected a positive duration with its unit, such as "500ms", "15s" or "24h""#,
        )
    }
}

impl fmt::Display for PositiveDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ByteLimit(pub usize);

impl<'de> Deserialize<'de> for ByteLimit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            let bytes = text.parse::<bytesize::ByteSize>().ok()?.as_u64();
            (1..=1 << 30).contains(&bytes).then_some(Self(bytes as usize))
        };
        deserialize_text(
            deserializer,
            parse,
            r#"expected a size of up to 1 GiB with its unit, such as "100KB" or "4MiB""#,
        )
    }
}

impl fmt::Display for ByteLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0 as u64).fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    Off,
    Limited { calls: u32, per: Duration },
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            if text == "off" {
                return Some(Self::Off);
            }
            let (calls, period) = text.split_once('/')?;
            let per = PositiveDuration::parse(period.trim())
                .or_else(|| PositiveDuration::parse(&format!("1{}", period.trim())))?;
            Some(Self::Limited { calls: calls.trim().parse::<NonZeroU32>().ok()?.get(), per: per.0 })
        };
        deserialize_text(deserializer, parse, r#"expected a rate such as "600/min", "10/s" or "off""#)
    }
}
