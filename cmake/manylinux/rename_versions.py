"""Puts in lower case the symbol versions that a library needs and a pattern matches. See RuntimeShim.cmake.

patchelf cannot rename a version. A name of the same length can be written in place, so nothing in the file moves.
"""

import argparse
import re
import struct
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable


def rename_versions(library: Path, pattern: str) -> None:
    contents = bytearray(library.read_bytes())
    with library.open("rb") as file:
        elf = ELFFile(file)
        needs = elf.get_section_by_name(".gnu.version_r")
        names_offset = elf.get_section(needs["sh_link"])["sh_offset"]
        need_offset = needs["sh_offset"]
        for need, versions in needs.iter_versions():
            version_offset = need_offset + need["vn_aux"]
            for version in versions:
                if re.match(pattern, version.name):
                    name = version.name.lower().encode()
                    struct.pack_into(f"{len(name)}s", contents, names_offset + version["vna_name"], name)
                    struct.pack_into("<I", contents, version_offset, ELFHashTable.elf_hash(name))
                version_offset += version["vna_next"]
            need_offset += need["vn_next"]
    library.write_bytes(contents)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("pattern")
    arguments = parser.parse_args()
    rename_versions(arguments.library, arguments.pattern)


if __name__ == "__main__":
    main()
