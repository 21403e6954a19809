"""How far the filled cells of each sheet reach, found before a workbook is loaded.

Loading makes room for every cell up to the farthest, so one stray cell can cost gigabytes.
"""

import html
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple

_XLSX_CELL = re.compile(rb'<(?:\w+:)?c\s(?=[^>]*[^/]>)[^>]*?\br=["\']([A-Z]+)(\d+)')
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(\s[^>]*)?>")
_REPEATS = re.compile(rb'number-(?:rows|columns)-repeated="(\d+)"')


class Extent(NamedTuple):
    n_rows: int = 0
    n_columns: int = 0
    n_filled: int = 0

    def reaching(self, row: int, column: int, n_more: int) -> Extent:
        return Extent(max(self.n_rows, row), max(self.n_columns, column), self.n_filled + n_more)


def extents(archive: zipfile.ZipFile) -> dict[str, Extent]:
    """By the sheet's name, for .xlsx and .ods."""
    members = archive.namelist()
    if "content.xml" in members:
        return _of_ods(archive)
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(members):
        return {}
    links = re.findall(rb"<(?:\w+:)?Relationship\s[^>]*", archive.read("xl/_rels/workbook.xml.rels"))
    targets = {_attribute(link, "Id"): _attribute(link, "Target") for link in links}
    found = {}
    for sheet in re.findall(rb"<(?:\w+:)?sheet\s[^>]*", archive.read("xl/workbook.xml")):
        target = targets.get(_attribute(sheet, r"\w+:id"), "")
        if (member := target[1:] if target.startswith("/") else f"xl/{target}") in members:
            found[_attribute(sheet, "name")] = _of_xlsx(archive, member)
    return found


def _attribute(tag: bytes, name: str) -> str:
    match = re.search(rf"""\s{name}=(["'])(.*?)\1""", tag.decode(errors="replace"))
    return html.unescape(match[2]) if match else ""


def _blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """The member's XML, cut only between tags."""
    rest = b""
    with archive.open(member) as stream:
        while block := stream.read(2**22):
            whole, mark, rest = (rest + block).rpartition(b">")
            yield whole + mark


def _of_xlsx(archive: zipfile.ZipFile, member: str) -> Extent:
    extent = Extent()
    for block in _blocks(archive, member):
        if cells := _XLSX_CELL.findall(block):
            columns, rows = map(set, zip(*cells, strict=True))
            last = max(columns, key=lambda letters: (len(letters), letters))
            column = sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1]))
            extent = extent.reaching(max(map(int, rows)), column, len(cells))
    return extent


def _of_ods(archive: zipfile.ZipFile) -> dict[str, Extent]:
    found: dict[str, Extent] = {}
    name, row, column, height = "", 0, 0, 1
    for block in _blocks(archive, "content.xml"):
        for tag, attributes in _ODS_TAG.findall(block):
            count = int(match[1]) if (match := _REPEATS.search(attributes)) else 1
            if tag == b"table":
                name, row = _attribute(attributes, "table:name"), 0
            elif tag == b"table-row":
                row, column, height = row + count, 0, count
            else:
                column += count
                if b"value-type" in attributes:
                    found[name] = found.get(name, Extent()).reaching(row, column, count * height)
    return found
