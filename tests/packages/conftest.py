import pytest
from sandboxed import Box
from support import NEWEST

from forge.config.extensions import known_packages
from forge.hosts.installer import install_pi, npm_install


@pytest.fixture
def with_package(engine, far_from_tmp, model):
    """The newest Pi with Forge in a real repository, and one of the known packages at its pinned version."""

    def start(name):
        version = known_packages()[name]["version"]
        folder = npm_install(f"{name.rpartition('/')[2]}-{version}-alone", {name: version}, peers=False) / name
        box = Box(far_from_tmp, install_pi(NEWEST), model, "root")
        box.configure(packages=[str(folder)])
        return box

    return start
