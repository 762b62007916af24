"""What uv installs for spec.runtime.packages, from an index on loopback."""

import base64
import logging
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from modelet.errors import InvalidSpec, PackagesNotInstalled
from modelet.packages import install
from modelet.spec.pod import Runtime
from modelet.storage.cache import Cache
from tests.support.stores.fetching import write_files
from tests.support.stores.site import Reply
from tests.support.wheels import wheel


def installed(*wanted):
    return install(wanted, Cache.of_user())


def refusal(*wanted):
    with pytest.raises(PackagesNotInstalled) as raised:
        installed(*wanted)
    return str(raised.value)


def test_only_what_the_image_lacks_is_installed_and_then_the_index_is_not_needed(index):
    index.add("Greeter", "1.0", requires=["numpy>=2", "polite-words", "rich<2"])
    index.files = {name.lower(): content for name, content in index.files.items()}
    index.add("polite-words", "2.0")
    index.add("numpy", "99.0")
    index.add("rich", "1.0")

    first = installed("greeter")
    index.site.requests.clear()

    assert first.versions == ("greeter==1.0", "polite-words==2.0", "rich==1.0")
    assert installed("greeter") == first
    assert not index.site.requests


def test_a_folder_of_wheels_needs_no_index_and_hides_none_of_pythons_modules(
    index, setenv, tmp_path
):
    files = dict.fromkeys(("old.py", "dataclasses.py", "enum/__init__.py"), "")
    write_files(tmp_path, dict([wheel("old", "1.0", requires=["numpy"], files=files)]))
    setenv(PIP_NO_INDEX="1", PIP_FIND_LINKS=tmp_path)

    folder = installed("old").folder

    assert [each.name for each in folder.rglob("*.py")] == ["old.py"]
    assert not index.site.requests


def test_two_servers_that_install_at_once_get_one_whole_folder(index):
    index.add("greeter", "1.0")
    both = Barrier(2, timeout=60)

    def respond(request):
        if request.path == "/simple/greeter/":
            both.wait()
        return index.respond(request)

    index.site.respond = respond
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(installed, ["greeter"] * 2)

    assert first == second
    assert (first.folder / "greeter.py").read_text() == "VERSION = '1.0'"


def test_a_package_that_is_missing_or_has_no_wheel_is_named(index):
    index.add("greeter", "1.0", requires=["from-source"])
    index.files["from_source-1.0.tar.gz"] = b"It would be built."

    assert "absent was not found" in refusal("absent")
    assert "from-source==1.0 has no usable wheels" in refusal("greeter")
    assert not any("tar.gz" in path for path in index.site.paths())


@pytest.mark.parametrize("name", ["numpy", "protobuf", "modelet"])
def test_a_version_that_the_worker_itself_cannot_run_on_is_refused(index, name):
    index.add("greeter", "1.0", requires=[f"{name}<0.1"])
    index.add(name, "0.0.1")

    assert f"worker processes themselves need {name}" in refusal("greeter")


def test_a_private_authority_is_trusted_only_with_the_ca_bundle(
    index, authority, start_site, setenv
):
    bundle, certificate = authority
    index.add("greeter", "1.0")
    setenv(UV_DEFAULT_INDEX=f"{start_site(index.respond, certificate=certificate).url}/simple")
    assert "spec.storage.caBundle" in refusal("greeter")

    setenv(MODELET_CA_BUNDLE=bundle)

    assert installed("greeter").versions == ("greeter==1.0",)


def test_pips_variable_names_the_index_and_its_login_is_sent_but_not_kept(index, setenv, cache):
    index.add("greeter", "1.0")
    login = f"Basic {base64.b64encode(b'ann:hunter2').decode()}"
    index.site.respond = lambda request: (
        index.respond(request) if request.headers.get("Authorization") == login else Reply(401)
    )
    url = f"http://ann:hunter2@{index.site.host}/simple"
    # The proxy would get the request if pip's variable were passed over.
    setenv(UV_DEFAULT_INDEX=None, PIP_INDEX_URL=url, HTTPS_PROXY=index.site.url)

    assert installed("greeter").versions == ("greeter==1.0",)
    assert not any(b"hunter2" in file.read_bytes() for file in cache.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "url",
    [
        "http://ann:hunter2@{host}/401",
        "http://hunter2@{host}/500",
        "http://{host}/hunter2/500?token=hunter2",
        "http://ann:hunter2@{nowhere}/simple",
        "http://ann:hunter2@{host}:port/simple",
        "ann:hunter2@{host}/simple",
    ],
)
def test_an_indexs_login_is_in_no_message_or_log(index, nowhere, setenv, caplog, capfd, url):
    index.site.respond = lambda request: Reply(401 if "401" in request.path else 500)
    setenv(UV_DEFAULT_INDEX=url.format(host=index.site.host, nowhere=nowhere))
    caplog.set_level(logging.DEBUG)

    message = refusal("greeter")

    assert "'greeter'" in message
    assert "hunter2" not in "".join([message, caplog.text, *capfd.readouterr()])


@pytest.mark.parametrize(
    "line", ["--index=x", "a @ https://host/a.whl", "./a", "a; os_name=='nt'", "a=1", "a b", "a\n"]
)
def test_only_a_name_with_extras_and_versions_is_a_package(line):
    assert Runtime.parse({"packages": ["a.B_c[x, y] >=1, <2", "torch==2.9.0+cpu"]})
    with pytest.raises(InvalidSpec, match=r"packages\[0\]: must be a package's name"):
        Runtime.parse({"packages": [line]})
