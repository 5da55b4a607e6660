-- ARGV[2] is this pod's worker, and ARGV[3] is "1" when that worker has ended.

---@type table<string, string>
local types = {
  active = "list", scheduled = "zset", data = "hash", workers = "zset",
  done = "set", dead = "set", signal = "list", installation = "string",
}
for name, expected in pairs(types) do
  expect_type(name, expected)
end

---@param id string
local function forget(id)
  redis.call("HDEL", queue .. ":data", id)
  redis.call("DEL", queue .. ":meta:" .. id)
end

---Why apalis can't load this job, if it can't.
---@param id string
---@return string?
local function fault(id)
  if #id ~= 26 or not id:match("^[0-7][0-9A-HJKMNP-TV-Z]+$") then
    return "is not a job id; to re-trigger, push to " .. queue .. ":inbox"
  elseif redis.call("HEXISTS", queue .. ":data", id) == 0 then
    return "has no data"
  end
  local meta = redis.pcall("HMGET", queue .. ":meta:" .. id, "attempts", "max_attempts", "status")
  if meta.err or not (tonumber(meta[1]) and tonumber(meta[2]) and meta[3]) then
    return "has no valid metadata"
  end
  return nil
end

---@param key string
---@param id string
---@return boolean
local function reject_if_faulty(key, id)
  local reason = fault(id)
  if reason then
    set_aside(key, reason, id)
    forget(id)
  end
  return reason ~= nil
end

-- apalis keeps every finished job for ever.
for _, name in ipairs({ ":done", ":dead" }) do
  for _, id in ipairs(redis.call("SPOP", queue .. name, 5000)) do
    forget(id)
  end
end

local metadata = queue .. ":workers:metadata:" .. ARGV[2]
if ARGV[3] ~= "1" then
  redis.call("EXPIRE", metadata, 600)
  return rejected
end

-- The jobs that the worker held are not put back, since one may have ended it. SQL still owes them.
local active, scheduled, inflight = queue .. ":active", queue .. ":scheduled", queue .. ":inflight:" .. ARGV[2]
expect_type("inflight:" .. ARGV[2], "set")
for _, id in ipairs(redis.call("SMEMBERS", inflight)) do
  reject_if_faulty(active, id)
  forget(id)
end
redis.call("DEL", inflight, metadata)
redis.call("ZREM", queue .. ":workers", ARGV[2])

-- apalis moves all due jobs in one call, which fails when there are too many.
for _, id in ipairs(redis.call("ZRANGE", scheduled, 0, 4999)) do
  redis.call("ZREM", scheduled, id)
  redis.call("RPUSH", active, id)
end
local head = redis.call("LRANGE", active, 0, 4999)
redis.call("LTRIM", active, #head, -1)
for index = #head, 1, -1 do
  if not reject_if_faulty(active, head[index]) then
    redis.call("LPUSH", active, head[index])
  end
end
return rejected
