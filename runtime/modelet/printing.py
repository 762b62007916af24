"""Names come from models and clusters, and must not steer a terminal or forge a line of a log."""


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
