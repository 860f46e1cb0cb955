"""The Dockerfile and the pod of the examples. Buildah builds and runs them, in a chroot."""
import json
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml

from bareroot import ALICE, PATH, add_busybox
from harness import ROOT, blocks, need, run
from proof import assert_has_trained, build_subject


class Engine:
    def __init__(self, directory):
        self.context, self._store = directory / "context", directory / "store"
        self.context.mkdir()

    def buildah(self, *words):
        return run("unshare", "--mount", "--net", "buildah", f"--root={self._store}/images",
                   f"--runroot={self._store}/run", "--storage-driver=overlay", *words,
                   cwd=self.context, env={"BUILDAH_ISOLATION": "chroot"}).stdout.strip()

    def add_image(self, name, root):
        container = self.buildah("from", "scratch")
        self.buildah("copy", container, root, "/")
        self.buildah("config", f"--env=PATH={PATH}", "--workingdir=/home", container)
        self.buildah("commit", "--rm", container, name)

    def run(self, image, command, uid, *volumes):
        self.buildah("run", f"--user={uid}:{uid}", "--cap-drop=all",
                     *(f"--volume={each}" for each in volumes),
                     self.buildah("from", "--pull-never", image), "--", *command)

    def entrypoint(self, image):
        found = json.loads(self.buildah("inspect", "--type=image", image))
        return found["OCIv1"]["config"].get("Entrypoint", [])


@pytest.fixture(scope="module")
def engine(bare, ready):
    """Has the images that the recipe builds. Those that they start from are local."""
    need("buildah")
    with tempfile.TemporaryDirectory(prefix="hp-images-") as directory:
        engine = Engine(Path(directory))
        add_busybox(Path(directory) / "busybox")
        engine.add_image("busybox", Path(directory) / "busybox")
        engine.add_image("my-job", bare.path)
        shutil.copy(ROOT / "examples/Dockerfile", engine.context)
        shutil.copy(ready.tarball, engine.context)
        for words in typed("build"):
            engine.buildah("build", "--pull-never", *words)
        yield engine


@pytest.fixture
def home(work):
    build_subject(work / "home")
    (work / "home").chmod(0o777)
    return work / "home"


def typed(verb):
    return [shlex.split(line)[2:] for block in blocks("docs/recipes/containers.md")
            for line in block.splitlines() if line.startswith(f"docker {verb} ")]


def test_the_dockerfile_puts_the_job_of_an_image_on_huge_pages(engine, home):
    [(image, *command)] = typed("run")
    engine.run(image, engine.entrypoint(image) + command, ALICE, f"{home}:/home")
    assert_has_trained(home)


def test_the_init_container_puts_an_unchanged_image_on_huge_pages(engine, home, work):
    pod = yaml.safe_load((ROOT / "examples/pod.yaml").read_text())["spec"]
    for volume in pod["volumes"]:
        assert volume["emptyDir"] == {}
        run("mkdir", "-m", "777", work / volume["name"])
    for container in pod["initContainers"] + pod["containers"]:
        mounts = [f"{work / each['name']}:{each['mountPath']}{':ro' * each.get('readOnly', False)}"
                  for each in container["volumeMounts"]]
        engine.run(container["image"], container["command"], pod["securityContext"]["runAsUser"],
                   f"{home}:/home", *mounts)
    assert_has_trained(home)
