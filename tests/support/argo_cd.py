"""The chart's health script, run as Argo CD runs it."""

from lupa.lua51 import LuaRuntime

from tests.support.paths import CHART

SCRIPT = (CHART / "argocd/health.lua").read_text()


def health(resource):
    """As in Argo CD: Lua 5.1, the resource in `obj`, and no string or math library."""
    lua = LuaRuntime()
    lua.execute("getmetatable('').__index = nil; string, math, io, os = nil")
    lua.globals().obj = lua.table_from(resource, recursive=True)
    verdict = lua.execute(SCRIPT)
    return verdict.status, verdict.message
