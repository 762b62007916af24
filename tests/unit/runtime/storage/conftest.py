from tests.support.stores.fixtures import cache, nowhere  # noqa: F401
