"""Loadable libraries of any size and layout, written as sparse files without a toolchain."""
import os
import struct

import smaps
from elfbuild import DYN, DYNAMIC, EHDR_FORMAT, LOAD, NOTE, PHDR_FORMAT, SHDR_FORMAT, STACK, R, W, X
from harness import HUGE, MIB

# The largest base page. The file's headers take one, and so does the dynamic section.
PAGE = 65536
IS_X86 = os.uname().machine == "x86_64"
PROGBITS, STRTAB, NOBITS = 1, 3, 8
WRITE, ALLOC, EXECINSTR = 1, 2, 4
# Offsets in the first page.
NOTE_AT, HASH_AT, SYMBOLS_AT, STRINGS_AT = 0x400, 0x500, 0x600, 0x700
# One bucket and one chain, for a symbol table that has only the null symbol.
EMPTY_HASH = struct.pack("<4I", 1, 1, 0, 0)


def returning(value):
    """The code of a function that returns `value`."""
    if IS_X86:
        return struct.pack("<BIB", 0xb8, value, 0xc3)
    return struct.pack("<II", 0x52800000 | value << 5, 0xd65f03c0)


def whole_pages(span):
    """The start of each huge page that lies inside `span`."""
    return set(range(span.start + -span.start % HUGE, span.stop - HUGE + 1, HUGE))


def touched_pages(span):
    """The start of each huge page that overlaps `span`."""
    return set(range(span.start - span.start % HUGE, span.stop, HUGE))


class Library:
    """
    Library(path, (R | X, {".text": size}), (R | W, {".data": size, ".bss": size})) has a LOAD for
    each pair. The first begins with the file's headers, and a last, writable one is added if there
    is none. Sizes are multiples of PAGE. Addresses equal file offsets, and library[".text"] is the
    range of both. In the middle of .text, a function returns `value`.
    """

    def __init__(self, path, *segments, value=1, build_id=True):
        self.path, self._sections, self._headers = path, {}, []
        if not segments[-1][0] & W:
            segments += ((R | W, {}),)
        end = 0
        for flags, sections in segments:
            end = self._add_segment(end, flags, sections)
        self._function = self[".text"].start + len(self[".text"]) // 2 // PAGE * PAGE
        self._write(value, build_id)

    def __getitem__(self, name):
        return self._sections[name]

    def _add_segment(self, start, flags, sections):
        at = start + PAGE if start == 0 or flags & W else start
        for name, size in sections.items():
            self._sections[name] = range(at, at + size)
            at += size
        in_file = at - start - sections.get(".bss", 0)
        self._headers.append((LOAD, flags, start, start, start, in_file, at - start, HUGE))
        self._dynamic_at, self._end = start, start + in_file
        return at

    def _section_table(self):
        """The section headers, followed by their names."""
        names, rows = b"\0.shstrtab\0", [(0,) * 10]
        for name, span in self._sections.items():
            flags = ALLOC | {".text": EXECINSTR, ".data": WRITE, ".bss": WRITE}.get(name, 0)
            rows.append((len(names), NOBITS if name == ".bss" else PROGBITS, flags, span.start,
                         span.start, len(span), 0, 0, 8, 0))
            names += name.encode() + b"\0"
        rows.append((1, STRTAB, 0, 0, self._end + 64 * (len(rows) + 1), len(names), 0, 0, 1, 0))
        return b"".join(struct.pack("<" + SHDR_FORMAT[64], *row) for row in rows) + names

    def _write(self, value, build_id):
        note = struct.pack("<3I4s", 4, 20, 3, b"GNU") + os.urandom(20) if build_id else b""
        # DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and DT_NULL
        dynamic = struct.pack("<12Q", 4, HASH_AT, 5, STRINGS_AT, 6, SYMBOLS_AT, 10, 1, 11, 24, 0, 0)
        headers = [*self._headers, (STACK, R | W, 0, 0, 0, 0, 0, 16),
                   (DYNAMIC, R | W, *[self._dynamic_at] * 3, *[len(dynamic)] * 2, 8)]
        if note:
            headers.append((NOTE, R, *[NOTE_AT] * 3, *[len(note)] * 2, 4))
        nr_sections, table = len(self._sections) + 2, self._section_table()
        start = struct.pack("<" + EHDR_FORMAT[64], b"\x7fELF\2\1\1", DYN, 62 if IS_X86 else 183, 1,
                            0, 64, self._end, 0, 64, 56, len(headers), 64, nr_sections,
                            nr_sections - 1)
        start += b"".join(struct.pack("<" + PHDR_FORMAT[64], *header) for header in headers)
        self.section_table = range(self._end, self._end + len(table))
        with open(self.path, "wb") as file:
            for offset, content in ((0, start), (NOTE_AT, note), (HASH_AT, EMPTY_HASH),
                                    (self._function, returning(value)),
                                    (self._dynamic_at, dynamic), (self._end, table)):
                os.pwrite(file.fileno(), content, offset)

    def base(self, host):
        first = smaps.of_file(host.smaps(), self.path.name)[0]
        return first.start - first.offset

    def call(self, host):
        return int(host.do("call-at", self.base(host) + self._function, 0))

    def mappings(self, host, span):
        """Those of `host` that overlap `span`."""
        base = self.base(host)
        return [each for each in host.smaps()
                if each.start < base + span.stop and each.end > base + span.start]

    def taken(self, host):
        """The huge pages that are on the pool, on shm or advised, which covers every backend."""
        base, end = self.base(host), max(span.stop for span in self._sections.values())
        assert base % HUGE == 0
        return {page for each in self.mappings(host, range(end))
                if {"ht", "hg"} & {*each.flags} or each.huge_bytes("shm")
                for page in touched_pages(range(each.start - base, each.end - base))}

    def resident(self, host, span):
        """Bytes in memory, of the mappings that overlap `span`."""
        return sum(each.sizes["Rss"] for each in self.mappings(host, span))


def code_library(path, nr_pages, **options):
    """A library whose code is `nr_pages` whole huge pages, and a little on both sides."""
    return Library(path, (R, {".rodata": HUGE - 2 * PAGE}),
                   (R | X, {".text": nr_pages * HUGE + 2 * PAGE}), **options)


def between_constants(work, start=3 * MIB, size=8 * MIB):
    """A library whose code has constants on both sides, so that edges could cover all of it."""
    return Library(work / "libedges.so", (R, {".dynstr": start - PAGE}), (R | X, {".text": size}),
                   (R, {".rodata": 4 * MIB}))
