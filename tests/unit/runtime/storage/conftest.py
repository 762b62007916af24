from tests.support.stores.fixtures import cache, nowhere, start_site  # noqa: F401
