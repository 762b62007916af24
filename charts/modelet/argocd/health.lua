-- The health of an InferenceService, for Argo CD. It uses none of Lua's string library, which
-- Argo CD leaves out by default.

local function condition(kind)
  for _, each in ipairs(obj.status.conditions or {}) do
    if each.type == kind then
      return each
    end
  end
  return {}
end

-- The refresh annotation starts a revision without raising the generation.
local refresh = (obj.metadata.annotations or {})["serving.modelet.dev/refresh"]
if obj.status == nil
  or obj.status.observedGeneration ~= obj.metadata.generation
  or obj.status.observedRefresh ~= refresh
then
  return { status = "Progressing", message = "Waiting for the operator to see this change." }
end

local ready, stalled = condition("Ready"), condition("Stalled")
if stalled.status == "True" then
  return { status = "Degraded", message = stalled.reason .. ": " .. stalled.message }
end
local available = condition("Available")
if available.reason == "NoActivator" then
  return { status = "Degraded", message = available.message }
end
if ready.status == "True" then
  -- A stopped service too, as a Deployment at zero is. Suspended would hold up a sync wave.
  return { status = "Healthy", message = ready.message }
end
if ready.reason == "NoReadyPods" then
  return { status = "Degraded", message = ready.message }
end
return { status = "Progressing", message = ready.message }
