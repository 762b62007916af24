-- Posts one body over and over, and ends with a line of JSON.
-- Arguments: the body's file, and "timed" to list when each reply came.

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
