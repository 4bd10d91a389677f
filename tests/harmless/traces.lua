-- Compiled traces, coroutines, errors, and LuaJIT's own bytecode lister.
local listed = 0
local out = { write = function(_, text) listed = listed + #text end, flush = function() end }
for _ = 1, 20 do require("jit.bc").dump(assert(loadfile(package.searchpath("jit.dis_x86", package.path))), out, true) end

local numbers = coroutine.wrap(function()
  for n = 1, math.huge do coroutine.yield(n * n % 1009) end
end)
local sum = 0
for round = 1, 3000 do
  local values = {}
  for index = 1, 500 do values[index] = numbers() end
  table.sort(values)
  sum = sum + values[250] + (pcall(error, round) and 0 or 1)
end
print(listed, sum)
