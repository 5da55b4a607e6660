-- Lends out the inbox's first entry, or with ARGV[2] == "done" removes it. ARGV[3] is a request id,
-- and ARGV[4] the reason to reject the entry, if there is one.
-- A loan that runs out is made again under its old id, so that SQL can tell the repeat.

local inbox, loan = queue .. ":inbox", queue .. ":inbox:loan"
expect_type("inbox", "list")
expect_type("inbox:loan", "hash")
local id, body, deadline = unpack(redis.call("HMGET", loan, "id", "body", "deadline"))

if ARGV[2] == "done" then
  if id == ARGV[3] then
    redis.call("LREM", inbox, 1, body)
    redis.call("DEL", loan)
    if ARGV[4] then
      set_aside(inbox, ARGV[4], body)
    end
  end
  return { rejected, false, false }
end

---@type number
local now = tonumber(redis.call("TIME")[1]) or 0
local head = redis.call("LINDEX", inbox, 0)
if not head or (tonumber(deadline) or 0) > now then
  return { rejected, false, false }
end
if not id or body ~= head then
  id = ARGV[3]
end
redis.call("HSET", loan, "id", id, "body", head, "deadline", now + 3)
return { rejected, id, head }
