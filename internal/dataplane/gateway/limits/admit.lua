-- Admits a request if every subject is below every limit, and returns each subject's counts from before it.
-- KEYS has seven for each subject: its tokens of the month, the day, the last minute and this one, its
-- requests of the last minute and this one, and its running requests, scored by when they expire.
-- ARGV has the time, the weight of the last minute, the request's name and expiry, and then seven
-- for each subject: its five limits, and the least that its month and its day can have.
local now, weight = tonumber(ARGV[1]), tonumber(ARGV[2])
local counts, admitted = {}, true
for k = 0, #KEYS - 7, 7 do
  local c = redis.call('MGET', unpack(KEYS, k + 1, k + 6))
  for i = 1, 6 do
    c[i] = tonumber(c[i]) or 0
  end
  for i, days in ipairs({32, 2}) do
    if tonumber(ARGV[k + 9 + i]) > c[i] then
      c[i] = tonumber(ARGV[k + 9 + i])
      redis.call('SET', KEYS[k + i], ARGV[k + 9 + i], 'EX', days * 86400)
    end
  end
  redis.call('ZREMRANGEBYSCORE', KEYS[k + 7], '-inf', now)
  c[7] = redis.call('ZCARD', KEYS[k + 7])
  for i, used in ipairs({c[1], c[2], math.ceil(c[3] * weight) + c[4], math.ceil(c[5] * weight) + c[6], c[7]}) do
    admitted = admitted and used < tonumber(ARGV[k + 4 + i])
  end
  for i = 1, 7 do
    counts[k + i] = c[i]
  end
end
if admitted then
  for k = 0, #KEYS - 7, 7 do
    redis.call('INCR', KEYS[k + 6])
    redis.call('EXPIRE', KEYS[k + 6], 180)
    redis.call('ZADD', KEYS[k + 7], ARGV[4], ARGV[3])
    redis.call('EXPIRE', KEYS[k + 7], 180)
  end
end
return counts
