-- wrk's script for creating messages as an SDK does: each with an idempotency key of its own, for applications in turn.
-- Its arguments are the token, the payload, the number of applications and the rest of the query.

local template, applications
local sent = 0

function init(arguments)
  applications = tonumber(arguments[3])
  template = wrk.format("POST", "/api/v1/app/busy%d/msg?with_content=false" .. arguments[4],
    { ["Authorization"] = "Bearer " .. arguments[1], ["Idempotency-Key"] = os.time() .. "-%d" },
    '{"eventType":"bench.e0","payload":' .. arguments[2] .. "}")
end

function request()
  sent = sent + 1
  return string.format(template, sent % applications, sent)
end
