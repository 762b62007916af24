"""The two ways a benchmark ends without a result."""

import sys
from collections.abc import Callable


class SetupError(Exception):
    """This machine cannot run the benchmark as it is. The message names the remedy."""


class VoidRun(Exception):
    """A server gave a wrong answer or an error, so its speed means nothing."""


def exit_with(main: Callable[[], int]) -> None:
    try:
        sys.exit(main())
    except (SetupError, VoidRun) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
