-- Posts one body over and over, or in turn each line of a .jsonl file, and ends with a line of JSON.
-- Arguments: the body's file, and "timed" to list when each reply came. Any further ones are
-- paths, to each of which the "predictions" of the one before go as "instances".

local ffi = require("ffi")
ffi.cdef [[
  typedef struct { long seconds, nanoseconds; } instant;
  int clock_gettime(int clock, instant *now);
]]
local CLOCK_MONOTONIC = 1
local only_thread

function setup(thread)
  only_thread = thread
end

-- wrk does not say which connection a reply came on, so the next free one sends what follows it.
-- The request's id, which the server repeats, says how far its caller has come.
local function call_in_turn(paths)
  local function request_of(step, path, body)
    wrk.headers["x-request-id"] = step
    return wrk.format(nil, path, nil, body)
  end
  local first, due = request_of(1), {}
  function request()
    return table.remove(due, 1) or first
  end
  function response(_, headers, body)
    local step = tonumber(headers["x-request-id"])
    if paths[step] then
      due[#due + 1] = request_of(step + 1, paths[step], (body:gsub("predictions", "instances", 1)))
    end
  end
end

local function post_each_line()
  local requests, sent = {}, 0
  for line in wrk.body:gmatch("[^\n]+") do
    requests[#requests + 1] = wrk.format(nil, nil, nil, line)
  end
  function request()
    sent = sent + 1
    return requests[sent % #requests + 1]
  end
end

function init(arguments)
  wrk.method = "POST"
  wrk.body = assert(io.open(arguments[1], "rb")):read("*a")
  times = {}
  -- wrk is slower once `response` exists, so the fast cases go without.
  if arguments[2] == "timed" then
    local now = ffi.new("instant")
    function response()
      ffi.C.clock_gettime(CLOCK_MONOTONIC, now)
      times[#times + 1] = tonumber(now.seconds) + tonumber(now.nanoseconds) / 1e9
    end
  end
  if arguments[1]:match("%.jsonl$") then
    post_each_line()
  end
  if arguments[3] then
    call_in_turn({unpack(arguments, 3)})
  end
  print("starting")
  io.flush()
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"replies": %d, "duration_us": %d, "median_us": %d, "times": [%s], "errors": '
      .. '{"connect": %d, "read": %d, "write": %d, "timeout": %d, "status": %d}}',
    summary.requests, summary.duration, latency:percentile(50),
    table.concat(only_thread:get("times"), ","),
    errors.connect, errors.read, errors.write, errors.timeout, errors.status))
end
