"""The two ways a benchmark ends without a result."""


class SetupError(Exception):
    """This machine cannot run the benchmark as it is. The message names the remedy."""


class VoidRun(Exception):
    """A server gave a wrong answer or an error, so its speed means nothing."""
