-- Makes wrk end with one line of JSON.
function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('{"per_second": %f, "p99": %f, "errors": %d}\n',
    summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e6,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
