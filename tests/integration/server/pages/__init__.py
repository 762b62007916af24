"""Only in a real package do the fixtures end with its tests. Otherwise Playwright's event loop
keeps running, and no later test in this process can start one."""
