"""Requirements in ReqIF, with the attribute names that DOORS, Polarion and other tools agree on."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from specs.errors import InputError, suggest
from specs.requirements.fields import (
    Entry,
    Source,
    candidates,
    entry_of,
    find_columns,
    is_marked_as_other,
    is_other_type,
    plain,
    tidy,
    unstated_roles,
)

OWN_ID = "ReqIF.Identifier"  # our name for an object's IDENTIFIER
_BOOKKEEPING = re.compile(r"ReqIF\.(Foreign(Created|Modified|Revision|Deleted)\w*|Prefix|Identifier)")
# The relations whose source is a child of their target, and those that point the other way.
_UPWARD = (
    "parent",
    "has parent",
    "child of",
    "is child of",
    "derived from",
    "is derived from",
    "derives from",
    "refines",
    "satisfies",
    "satisfy",
    "satisfaction",
    "decomposes",
    "implements",
)
_DOWNWARD = ("child", "parent of", "is parent of", "refined by", "is refined by", "satisfied by", "is satisfied by")
_BLOCKS = ("p", "div", "br", "li", "tr", "pre", "blockquote", "dt", "dd", "h1", "h2", "h3", "h4", "h5", "h6")
_MARKS = {"li": "- ", "sup": "^", "sub": "_", "td": " | ", "th": " | "}


@dataclass
class _Object:
    values: dict[str, str]
    is_other: bool  # by its type, no requirement
    above: str = ""  # the object that it stands under
    document: str = ""
    prefix: str = ""


def read_reqif(contents: Sequence[bytes], file: str, document: str | None, chosen: Mapping[str, str]) -> Source:
    """`contents` are the XML files of one export. `document` picks one of its specifications by name."""
    objects: dict[str, _Object] = {}
    relations: list[tuple[str, str, str]] = []
    for content in contents:
        export = _Export(_parsed(content, file), file)
        objects |= export.objects()
        relations += export.relations()
    if document is not None and document not in (documents := {each.document for each in objects.values()}):
        raise InputError(f"there is no specification '{document}'; {suggest(document, sorted(documents))}", file)
    wanted = {key: each for key, each in objects.items() if document in (None, each.document)}
    names = dict.fromkeys(name for each in wanted.values() for name, value in each.values.items() if value)
    source = Source([], {"id": OWN_ID} | find_columns(names, chosen, file), [])
    entries: dict[str, Entry] = {}
    for key, each in objects.items():  # all of them, so that IDs and links do not depend on what is picked
        if entry := _entry(key, each, source.columns):
            entries[key] = entry
        elif key in wanted:
            words = (each.values.get(name) for name in ("ReqIF.ChapterName", source.columns.get("text", "")))
            source.skipped.append(f"object {key}: {' '.join(next(filter(None, words), '').split())[:60]}")
    counts = Counter(entry.id for entry in entries.values())
    for key, entry in entries.items():
        if counts[entry.id] > 1 and entry.id.isdigit():  # DOORS numbers each module from 1
            entry.id = f"{objects[key].document}-{entry.id}"
    _link(entries, objects, relations)
    source.entries = [entry for key, entry in entries.items() if key in wanted]
    source.unstated = unstated_roles(source.columns, chosen) - {"parent"}
    return source


def _entry(key: str, item: _Object, columns: Mapping[str, str]) -> Entry | None:
    values = item.values
    if item.is_other or is_marked_as_other(values) or values.get("ReqIF.ForeignDeleted") == "true":
        return None
    entry = entry_of(values, columns, f"object {key}")
    entry.id = entry.id or values.get("ReqIF.ForeignID") or key
    if entry.id.isdigit():
        entry.id = (values.get("ReqIF.Prefix") or item.prefix) + entry.id
    if not entry.text and not values.get("ReqIF.ChapterName"):
        entry.text = values.get("ReqIF.Description") or values.get("ReqIF.Name", "")
    entry.attributes = {
        name.removeprefix("ReqIF."): value
        for name, value in entry.attributes.items()
        if not _BOOKKEEPING.fullmatch(name) and value != entry.text
    }
    return entry if entry.text else None


def _link(entries: Mapping[str, Entry], objects: Mapping[str, _Object], relations: list[tuple[str, str, str]]) -> None:
    """A parent is the nearest requirement above, or the other end of a relation. Other relations become attributes."""
    for key, entry in entries.items():
        above = objects[key].above
        while above in objects and above not in entries:
            above = objects[above].above
        entry.parent += [entries[above].id] if above in entries else []
    for name, source, target in relations:
        source, target = (target, source) if plain(name) in _DOWNWARD else (source, target)
        if source in entries:
            entry, other = entries[source], entries[target].id if target in entries else target
            if plain(name) in (*_UPWARD, *_DOWNWARD):
                entry.parent.append(other)
            else:
                entry.attributes[name] = ", ".join(filter(None, [entry.attributes.get(name), other]))
    for entry in entries.values():
        entry.parent = list(dict.fromkeys(entry.parent))


def _parsed(content: bytes, file: str) -> Any:
    try:
        from lxml import etree
        from reqif.parser import ReqIFParser
    except ImportError:
        raise InputError("ReqIF is an extra: pip install reqif", file) from None
    try:
        root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, remove_comments=True))
    except etree.XMLSyntaxError as error:
        raise InputError(f"not valid XML: {error.msg}", file) from None
    if root.getroottree().docinfo.doctype or etree.QName(root).localname != "REQ-IF":
        raise InputError("this is not ReqIF, which has the root REQ-IF and no DOCTYPE", file)
    try:
        return ReqIFParser.parse_from_string(etree.tostring(root, encoding="unicode")).core_content.req_if_content
    except Exception as error:  # the library answers a missing element with whatever Python raises
        raise InputError(f"not valid ReqIF ({type(error).__name__}: {str(error)[:200]})", file) from None


class _Export:
    """One XML file, with its references resolved."""

    def __init__(self, content: Any, file: str) -> None:
        self.content, self.file = content, file
        self.types = {each.identifier: each for each in content.spec_types or ()}
        self.definitions = {one.identifier: one for each in self.types.values() for one in _definitions(each)}
        self.labels = {
            value.identifier: value.long_name or value.other_content or value.key
            for each in content.data_types or ()
            for value in getattr(each, "values", None) or ()
        }

    def objects(self) -> dict[str, _Object]:
        """In the order of the specifications, and then those that stand in none."""
        unplaced = {}
        for each in self.content.spec_objects or ():
            kind = self.types.get(each.spec_object_type)
            values = self._defaults(kind) | self._values(each.attributes) | {OWN_ID: each.identifier}
            name = getattr(kind, "long_name", None) or ""
            is_prose = plain(name) == "text" and not any(values[key] for key in candidates("id", values, {}))
            unplaced[each.identifier] = _Object(values, is_prose or is_other_type(name))
        placed: dict[str, _Object] = {}
        for specification in self.content.specifications or ():
            values = self._values(specification.values)
            for node, above in _nodes(specification.children, ""):
                if item := unplaced.pop(node.spec_object, None):
                    item.above, item.prefix = above, values.get("ReqIF.Prefix", "")
                    item.document = specification.long_name or values.get("ReqIF.Name", "")
                    item.is_other |= bool(node.is_table_internal)
                    placed[node.spec_object] = item
                elif node.spec_object not in placed:
                    raise InputError("a specification lists it, but the file lacks it", self.file, node.spec_object)
        return placed | unplaced

    def relations(self) -> Iterator[tuple[str, str, str]]:
        for each in self.content.spec_relations or ():
            yield getattr(self.types.get(each.relation_type_ref), "long_name", None) or "Link", each.source, each.target

    def _defaults(self, kind: Any) -> dict[str, str]:
        return {
            each.long_name: self.labels.get(each.default_value, tidy(each.default_value))
            for each in _definitions(kind)
            if each.long_name and isinstance(each.default_value, str) and each.attribute_type.name != "XHTML"
        }

    def _values(self, attributes: Any) -> dict[str, str]:
        values = {}
        for each in attributes or ():
            if isinstance(each.value, list):
                text = ", ".join(self.labels.get(reference) or reference for reference in each.value)
            elif each.attribute_type.name == "XHTML":
                text = "".join(map(_xhtml_text, each.xml_node.findall("THE-VALUE")))
            else:
                text = each.value
            name = getattr(self.definitions.get(each.definition_ref), "long_name", None) or each.definition_ref
            values[name] = tidy(text)
        return values


def _definitions(kind: Any) -> list[Any]:
    return list(getattr(kind, "attribute_definitions", None) or getattr(kind, "spec_attributes", None) or ())


def _nodes(children: Any, above: str) -> Iterator[tuple[Any, str]]:
    for node in children or ():
        yield node, above
        yield from _nodes(node.children, node.spec_object)


def _xhtml_text(element: Any) -> str:
    """What is struck out is left out, and 10<sup>-6</sup> does not become 10-6."""
    tag = str(element.tag).rpartition("}")[2]
    if tag in ("del", "s", "strike") or "line-through" in element.get("style", ""):
        return ""
    if tag in ("object", "img"):
        return f" [not imported: {element.get('data') or element.get('src') or 'picture'}] "
    inner = _spaced(element.text) + "".join(_xhtml_text(child) + _spaced(child.tail) for child in element)
    text = _MARKS[tag] + inner.strip() if tag in _MARKS else inner
    return f"\n{text}\n" if tag in _BLOCKS else text


def _spaced(text: str | None) -> str:
    return re.sub(r"\s+", " ", text or "")
