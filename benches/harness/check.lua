-- For wrk -t1: gives each request a unique id, and checks that each response has a pending id and the expected result.
-- Arguments: a file with the request up to the digits of its id, and a file with the result.

local function read_file(path)
  local file = assert(io.open(path, "rb"))
  local text = file:read("*a")
  file:close()
  return text
end

local request_prefix, expected_result, last_id
local pending_ids = {}
error_count, first_error = 0, ""

function init(args)
  request_prefix, expected_result = read_file(args[1]), read_file(args[2])
  -- Ids must not repeat within a session, even across runs of wrk.
  last_id = os.time() % 100000 * 1000000
end

function request()
  last_id = last_id + 1
  pending_ids[last_id] = true
  return wrk.format("POST", nil, nil, string.format("%s%d}", request_prefix, last_id))
end

function response(status, _, body)
  local first, last = body:find(expected_result, 1, true)
  local id = first and tonumber((body:sub(1, first - 1) .. body:sub(last + 1)):match('"id":(%d+)'))
  if status == 200 and id and pending_ids[id] then
    pending_ids[id] = nil
  else
    error_count = error_count + 1
    if error_count == 1 then first_error = status .. " " .. body:sub(1, 500) end
  end
end

local worker_thread

function setup(thread)
  assert(not worker_thread, "run wrk with -t1")
  worker_thread = thread
end

function done(summary)
  local errors = summary.errors
  local socket_error_count = errors.connect + errors.read + errors.write + errors.timeout
  local incorrect_count = worker_thread:get("error_count")
  if socket_error_count > 0 or incorrect_count > 0 or summary.requests == 0 then
    print(string.format("%d responses, %d incorrect, %d socket errors. %s",
      summary.requests, incorrect_count, socket_error_count, worker_thread:get("first_error")))
    os.exit(1)
  end
  print(string.format("correct responses, microseconds: %d %d", summary.requests, summary.duration))
end
