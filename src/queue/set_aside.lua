-- Comes before each of our scripts. ARGV[1] is the queue's name.

---@type string
local queue = ARGV[1]
---@type integer
local rejected = 0

---Keeps the last 1,000 pieces of garbage, each with its reason.
---@param source string
---@param reason string
---@param body string
local function set_aside(source, reason, body)
  local list = queue .. ":rejected"
  if redis.call("TYPE", list).ok ~= "list" then
    redis.call("DEL", list)
  end
  redis.call("RPUSH", list, cjson.encode({ source = source, reason = reason, body = body:sub(1, 4096) }))
  redis.call("LTRIM", list, -1000, -1)
  rejected = rejected + 1
end

---Moves a key of the wrong type out of the way, whole.
---@param name string
---@param expected string
local function expect_type(name, expected)
  local key = queue .. ":" .. name
  local found = redis.call("TYPE", key).ok
  if found ~= "none" and found ~= expected then
    local moved = queue .. ":rejected:" .. name
    redis.call("RENAME", key, moved)
    set_aside(key, "is a " .. found .. ", not a " .. expected .. "; moved to " .. moved, "")
  end
end
