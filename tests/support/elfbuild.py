"""ELF files made and read in Python, so that the editor's tests need no toolchain."""
import struct
from dataclasses import dataclass, field, replace

from harness import MIB

LOAD, DYNAMIC, INTERP, NOTE, PHDR, STACK, RELRO = 1, 2, 3, 4, 6, 0x6474e551, 0x6474e552
X, W, R = 1, 2, 4
REL, EXEC, DYN, CORE = 1, 2, 3, 4
MARK, LIBHUGETLBFS = 0x01000000, 0x00100000
PN_XNUM = 0xffff
PHDR_FIELDS = {32: "type offset vaddr paddr filesz memsz flags align".split(),
               64: "type flags offset vaddr paddr filesz memsz align".split()}
PHDR_FORMAT = {32: "8I", 64: "2I6Q"}
EHDR_FORMAT = {32: "16s2H5I6H", 64: "16s2HI3QI6H"}
SHDR_FORMAT = {32: "10I", 64: "2I4Q2I2Q"}


@dataclass
class Header:
    type: int
    flags: int = R
    offset: int = 0
    vaddr: int = 0
    filesz: int = 0
    memsz: int = 0
    align: int = 0x1000
    paddr: int = 0


def load(flags, start, size, **more):
    return replace(Header(LOAD, flags, start, start, size, size), **more)


def small_headers():
    """LOADs 1 to 4, of which 2 is code; and an executable header that is not a LOAD."""
    return [Header(PHDR), load(R, 0, 0x800), load(R | X, 0x1000, 0x800), load(R, 0x2000, 0x800),
            load(R | W, 0x3000, 0x800), Header(DYNAMIC, R | W), Header(STACK, R | W | X)]


def large_headers(code_size=7 * MIB):
    """LOAD 1 is code from 1 MiB, and the only one to cover whole huge pages."""
    return [load(R, 0, 0x800), load(R | X, MIB, code_size), load(R | W, MIB + code_size, 0x800)]


@dataclass
class Elf:
    headers: list = field(default_factory=small_headers)
    bits: int = 64
    order: str = "<"
    type: int = DYN
    machine: int = 62
    phoff: int = 0x100
    xnum: bool = False
    claims: dict = field(default_factory=dict)  # ELF header fields to lie in

    def _size(self, formats):
        return struct.calcsize(self.order + formats[self.bits])

    def _ehdr(self, shoff):
        ident = b"\x7fELF" + bytes([self.bits // 32, 1 if self.order == "<" else 2, 1])
        fields = {"ident": ident, "type": self.type, "machine": self.machine, "version": 1,
                  "entry": 0, "phoff": self.phoff, "shoff": shoff if self.xnum else 0, "flags": 0,
                  "ehsize": self._size(EHDR_FORMAT), "phentsize": self._size(PHDR_FORMAT),
                  "phnum": PN_XNUM if self.xnum else len(self.headers),
                  "shentsize": self._size(SHDR_FORMAT), "shnum": int(self.xnum), "shstrndx": 0}
        return struct.pack(self.order + EHDR_FORMAT[self.bits], *{**fields, **self.claims}.values())

    def write(self, path, size=None):
        """Writes a sparse file that holds every segment, or is `size` bytes long."""
        table = b"".join(struct.pack(self.order + PHDR_FORMAT[self.bits],
                                     *(getattr(header, name) for name in PHDR_FIELDS[self.bits]))
                         for header in self.headers)
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb") as file:
            file.write(self._ehdr(self.phoff + len(table)))
            file.seek(self.phoff)
            file.write(table)
            if self.xnum:
                file.write(struct.pack(self.order + SHDR_FORMAT[self.bits],
                                       *[0] * 7, len(self.headers), 0, 0))
            ends = [header.offset + header.filesz for header in self.headers]
            file.truncate(size or max([file.tell()] + ends))
        return path


def read_table(path):
    """Each program header of `path`, with the offset of the byte that holds its mark."""
    with open(path, "rb") as file:
        start = file.read(64)
        bits, order = start[4] * 32, "<" if start[5] == 1 else ">"
        ehdr = struct.unpack_from(order + EHDR_FORMAT[bits], start)
        phoff, shoff, size, count = ehdr[5], ehdr[6], ehdr[9], ehdr[10]
        if count == PN_XNUM:
            file.seek(shoff)
            count = struct.unpack_from(order + SHDR_FORMAT[bits], file.read(64))[7]
        file.seek(phoff)
        rows = struct.iter_unpack(order + PHDR_FORMAT[bits], file.read(size * count))
    mark_at = phoff + 4 * PHDR_FIELDS[bits].index("flags") + (3 if order == "<" else 0)
    return [(Header(**dict(zip(PHDR_FIELDS[bits], row))), mark_at + i * size)
            for i, row in enumerate(rows)]


def headers(path):
    return [header for header, _ in read_table(path)]


def marks(path):
    return [i for i, header in enumerate(headers(path)) if header.flags & MARK]


def with_every_mark(path):
    """The bytes that `path` must have once each LOAD is marked."""
    content = bytearray(path.read_bytes())
    for header, mark_at in read_table(path):
        content[mark_at] |= header.type == LOAD
    return bytes(content)
