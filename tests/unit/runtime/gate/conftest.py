from tests.support.stores.fixtures import start_site  # noqa: F401
from tests.support.wheels import index  # noqa: F401
