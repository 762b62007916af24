from tests.support.stores.fixtures import (  # noqa: F401
    authority,
    cache,
    nowhere,
    setenv,
    start_site,
)
from tests.support.wheels import index  # noqa: F401
