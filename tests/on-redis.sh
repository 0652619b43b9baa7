#!/bin/bash
# Runs the product tests with their state in a temporary Redis. Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/system/install.sh
. tests/system/install.sh
command -v redis-server >/dev/null || install_debian redis-server

directory=$(mktemp -d)
redis-server --port 0 --unixsocket "$directory/redis.sock" --dir "$directory" --save '' --loglevel warning &
redis_pid=$!
trap 'kill "$redis_pid"; wait "$redis_pid"; rm -r "$directory"' EXIT
run_redis_cli() { redis-cli -s "$directory/redis.sock" "$@"; }
until run_redis_cli ping &>/dev/null; do
    kill -0 "$redis_pid" || exit_with_error "redis-server did not start"
    sleep 0.1
done

MCPMAN_TEST_REDIS=redis+unix://$directory/redis.sock cargo test --locked --test product "$@"
(($(run_redis_cli dbsize) > 0)) || exit_with_error "the tests stored nothing in Redis"
