import re
from importlib.resources import files

import pytest

from modelet.budget import BUDGET, Account
from tests.support.models import HALF_PLUS_TWO

STATIC = files("modelet.pages") / "static"
BROWSER = {"accept": "text/html"}


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_a_page_may_load_only_this_servers_files(serve, path):
    client = serve(HALF_PLUS_TWO)
    page = client.get(path, headers=BROWSER)

    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert not re.search(r"unsafe|\*|http", policy)
    assert ("require-trusted-types-for 'script'" in policy) == (path == "/")
    links = re.findall(r'(?:src|href)="(?!data:)(.*?)"', page.text)
    assert links
    assert {client.get(f"/{link}").status_code for link in links} == {200}
    assert not [link for link in links if link.startswith("/")]


def test_a_browser_keeps_a_file_until_it_changes(serve):
    client = serve(HALF_PLUS_TWO)
    first = client.get("/page/try.js")
    assert (first.content, first.headers["cache-control"]) == (
        (STATIC / "try.js").read_bytes(),
        "no-cache",
    )

    same = {"if-none-match": first.headers["etag"]}
    again = client.get("/page/try.js", headers=same)
    assert (again.status_code, again.content) == (304, b"")
    assert client.get("/page/dom.js", headers=same).status_code == 200


def test_no_other_file_is_served(serve):
    client = serve(HALF_PLUS_TWO)
    outside = "/page/%2E%2E/files.py", "/docs/%2E%2E/page/try.js"
    for path in ("/page/none.js", "/docs/a%0D%0Ab.css", *outside):
        reply = client.get(path)
        assert (reply.status_code, list(reply.json())) == (404, ["error"])


def test_no_script_reads_a_string_as_markup():
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|dangerously")
    assert [each.name for each in STATIC.iterdir() if sinks.search(each.read_text())] == []


def test_unread_files_leave_half_of_the_budget_to_callers(serve):
    client, unread = serve(HALF_PLUS_TWO), Account()
    unread.add(BUDGET.limit // 2)
    try:
        refused, small = client.get("/docs/swagger-ui-bundle.js"), client.get("/page/try.js")
    finally:
        unread.close()

    assert "Try again shortly" in refused.json()["error"]
    assert (refused.is_success, "etag" in refused.headers, small.is_success) == (False, False, True)
    assert client.get("/docs/swagger-ui-bundle.js").is_success
