-- GCRA: each bucket holds its theoretical arrival time.
-- No bucket is ever charged further ahead of an even pace than the burst. All of a call's buckets
-- are charged at one start time, by Redis's clock, so workers' clocks need not agree.
-- KEYS: the buckets. ARGV: the burst, then the charge to each. Returns the wait. All in microseconds.

local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]
local burst = tonumber(ARGV[1])

local arrival_times, start = {}, now
for i, bucket in ipairs(KEYS) do
  arrival_times[i] = tonumber(redis.call('GET', bucket)) or now
  start = math.max(start, arrival_times[i] - math.max(0, burst - ARGV[i + 1]))
end

-- A bucket that has earned everything back is the same as none, so it may expire then.
for i, bucket in ipairs(KEYS) do
  local after = math.max(arrival_times[i], start) + ARGV[i + 1]
  local lifetime = string.format('%.0f', (after - now) / 1000 + 1000)
  redis.call('SET', bucket, string.format('%.0f', after), 'PX', lifetime)
end
return start - now
