"""The tests' own reading of /proc/PID/smaps, independent of the product's."""
from dataclasses import dataclass, field


@dataclass
class Mapping:
    start: int
    end: int
    perms: str
    offset: int
    inode: int
    path: str
    sizes: dict = field(default_factory=dict)
    flags: list = field(default_factory=list)

    def huge_bytes(self, backend):
        if backend == "pool":
            return self.end - self.start if "ht" in self.flags else 0
        if backend == "shm":
            return self.sizes.get("ShmemPmdMapped", 0)
        if backend == "thp":
            # A file may be PMD-mapped by chance; "hg" shows that the runtime asked for it.
            return self.sizes.get("FilePmdMapped", 0) if "hg" in self.flags else 0
        return self.sizes.get("AnonHugePages", 0) if "hg" in self.flags else 0


def parse(text):
    mappings = []
    for line in text.splitlines():
        words = line.split(None, 5)
        if words[0] == "VmFlags:":
            mappings[-1].flags = line.split()[1:]
        elif not words[0].endswith(":"):
            start, end = (int(word, 16) for word in words[0].split("-"))
            mappings.append(Mapping(start, end, words[1], int(words[2], 16), int(words[4]),
                                    words[5] if len(words) > 5 else ""))
        elif words[-1] == "kB":
            mappings[-1].sizes[words[0][:-1]] = int(words[1]) * 1024
    return mappings


def read(pid):
    with open(f"/proc/{pid}/smaps", errors="surrogateescape") as file:
        return parse(file.read())


def of_file(mappings, name):
    """The mappings from the first to the last whose file name contains `name`."""
    own = [i for i, each in enumerate(mappings) if name in each.path.rsplit("/", 1)[-1]]
    return mappings[own[0]:own[-1] + 1] if own else []


def huge_bytes(mappings, backend="pool", perms="r-xp", name=None):
    """Bytes on `backend` with `perms`, in the file `name` or in the whole process."""
    chosen = mappings if name is None else of_file(mappings, name)
    return sum(each.huge_bytes(backend) for each in chosen if each.perms == perms)
