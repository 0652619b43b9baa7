//! Sessions in Redis. Each is a record, with its owner and last use in indexes that scripts update atomically.

use std::{
    io,
    sync::{Arc, LazyLock},
    time::Duration,
};

use redis::{FromRedisValue, Script, ToRedisArgs};

use super::client::{Idempotency, Redis};
use crate::store::session::{Session, SessionId};

/// Keeps each script short, since a script blocks all other Redis clients.
const SWEEP_BATCH_SIZE: u64 = 500;

/// `used` orders all sessions by last use, `sessions:OWNER` those of one owner, and `holders` the owners by their count.
const SCRIPT_PRELUDE: &str = "local function build_key(name) return ARGV[1] .. name end
    local time = redis.call('TIME')
    local now = time[1] * 1000 + math.floor(time[2] / 1000)
    local function touch_session(id, owner)
        redis.call('ZADD', build_key('used'), now, id)
        redis.call('ZADD', build_key('held:' .. owner), now, id)
    end
    local function remove_session(id)
        local owner = redis.call('HGET', build_key('owners'), id)
        redis.call('ZREM', build_key('used'), id)
        if not owner then return end
        redis.call('HDEL', build_key('all'), id)
        redis.call('HDEL', build_key('owners'), id)
        redis.call('ZREM', build_key('held:' .. owner), id)
        if tonumber(redis.call('ZINCRBY', build_key('holders'), -1, owner)) < 1 then redis.call('ZREM', build_key('holders'), owner) end
    end";

macro_rules! script {
    ($name:ident, $body:literal) => {
        static $name: LazyLock<Script> = LazyLock::new(|| Script::new(&format!("{SCRIPT_PRELUDE}\n{}", $body)));
    };
}

script!(
    CREATE,
    "local id, owner = ARGV[2], ARGV[3]
    if redis.call('HSET', build_key('all'), id, ARGV[4]) == 0 then return end
    redis.call('HSET', build_key('owners'), id, owner)
    redis.call('ZINCRBY', build_key('holders'), 1, owner)
    touch_session(id, owner)
    for _ = 1, math.min(redis.call('HLEN', build_key('all')) - ARGV[5], 100) do
        local largest_owner = redis.call('ZRANGE', build_key('holders'), -1, -1)[1]
        local oldest = redis.call('ZRANGE', build_key('held:' .. largest_owner), 0, 0)[1]
        remove_session(oldest ~= id and oldest or redis.call('ZRANGE', build_key('used'), 0, 0)[1])
    end"
);
script!(
    FIND,
    "local id, owner = ARGV[2], ARGV[3]
    if redis.call('HGET', build_key('owners'), id) ~= owner then return false end
    local idle_time, idle_timeout = now - (redis.call('ZSCORE', build_key('used'), id) or 0), tonumber(ARGV[4])
    if idle_time > idle_timeout then return false end
    if idle_time > math.min(idle_timeout / 20, 60000) then touch_session(id, owner) end
    return redis.call('HGET', build_key('all'), id)"
);
script!(
    REPLACE,
    "if redis.call('HGET', build_key('all'), ARGV[2]) ~= ARGV[3] then return 0 end
    redis.call('HSET', build_key('all'), ARGV[2], ARGV[4])
    return 1"
);
script!(READ, "return redis.call('HGET', build_key('all'), ARGV[2])");
script!(COUNT, "return redis.call('HLEN', build_key('all'))");
script!(REMOVE, "remove_session(ARGV[2])");
script!(
    SWEEP,
    "local ids = redis.call('ZRANGEBYSCORE', build_key('used'), '-inf', now - ARGV[2], 'LIMIT', 0, ARGV[3])
    for _, id in ipairs(ids) do remove_session(id) end
    return #ids"
);

/// Repeating any of these commands has no further effect.
#[derive(Clone)]
pub struct RedisSessions(pub Arc<Redis>);

impl RedisSessions {
    pub async fn create_session(&self, session: &Session, max_count: usize) -> io::Result<SessionId> {
        let (id, owner) = (SessionId::random(), session.owner.as_deref().unwrap_or_default());
        self.invoke_script::<()>(&CREATE, (id.to_string(), owner, session.to_json()?, max_count)).await.map(|()| id)
    }

    pub async fn find_session(
        &self,
        id: SessionId,
        caller: &str,
        idle_timeout: Duration,
    ) -> io::Result<Option<Session>> {
        let contents: Option<Vec<u8>> =
            self.invoke_script(&FIND, (id.to_string(), caller, idle_timeout.as_millis() as u64)).await?;
        Ok(contents.as_deref().and_then(Session::from_json))
    }

    pub async fn update_session(&self, id: SessionId, change: impl Fn(&mut Session)) -> io::Result<Option<Session>> {
        loop {
            let before: Option<Vec<u8>> = self.invoke_script(&READ, id.to_string()).await?;
            let Some(mut session) = before.as_deref().and_then(Session::from_json) else { return Ok(None) };
            change(&mut session);
            let after = Some(session.to_json()?);
            if after == before || self.invoke_script(&REPLACE, (id.to_string(), before, after)).await? {
                return Ok(Some(session));
            }
        }
    }

    pub async fn remove_session(&self, id: SessionId) -> io::Result<()> {
        self.invoke_script(&REMOVE, id.to_string()).await
    }

    pub async fn sweep_expired(&self, idle_timeout: Duration) -> io::Result<()> {
        let arguments = (idle_timeout.as_millis() as u64, SWEEP_BATCH_SIZE);
        while self.invoke_script::<u64>(&SWEEP, arguments).await? == SWEEP_BATCH_SIZE {}
        Ok(())
    }

    pub async fn count_sessions(&self) -> io::Result<usize> {
        self.invoke_script(&COUNT, None::<&str>).await
    }

    async fn invoke_script<T: FromRedisValue>(&self, script: &Script, arguments: impl ToRedisArgs) -> io::Result<T> {
        let mut invocation = script.arg(self.0.build_key("sessions:"));
        let invocation = &*invocation.arg(arguments);
        let command = |mut connection| async move { invocation.invoke_async(&mut connection).await };
        self.0.run_command(Idempotency::Idempotent, command).await
    }
}
