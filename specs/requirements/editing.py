"""Changes single values in a YAML text, and leaves every other character, and so every comment, where it is."""

import re
from typing import Any

import yaml

from specs.plan.yaml_reader import parse_yaml

_LINE_BREAK = re.compile("[\n\r\x85\u2028\u2029]")
_PLAIN = re.compile(r"[^\W_][\w ./()%+=<>'-]*")


def written(value: Any) -> str:
    """On one line, so that it fits into a block as well as into {...}."""
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{written(key)}: {written(item)}" for key, item in value.items()) + "}"
    if _PLAIN.fullmatch(value) and value[0].isalpha() and parse_yaml(value)[0] == value:
        return str(value)
    return yaml.dump(value, Dumper=yaml.CSafeDumper, default_style='"', allow_unicode=True, width=2**30).strip()


def value_of(mapping: yaml.Node, key: str) -> Any:
    return next((value for name, value in mapping.value if name.value == key), None)


class Editor:
    """Collects edits, by the places of the nodes in the text as it was."""

    def __init__(self, text: str) -> None:
        self.text = text if text.endswith("\n") else f"{text}\n"
        self.root: Any = yaml.compose(self.text, yaml.CBaseLoader)
        self._lines = [0, *(match.end() for match in _LINE_BREAK.finditer(self.text))]
        self._edits: list[tuple[int, int, str]] = []

    def edited(self) -> str:
        pieces, position = [], 0
        for start, end, text in sorted(self._edits, key=lambda edit: edit[:2]):
            pieces += [self.text[position:start], text]
            position = max(position, end)
        return "".join([*pieces, self.text[position:]])

    def change(self, item: Any, mapping: Any, key: str, value: Any) -> None:
        """Set a key of a mapping in the list item, or with `None` remove it."""
        pair = next((pair for pair in mapping.value if pair[0].value == key), None)
        if pair is None:
            self._insert(mapping, f"{written(key)}: {written(value)}")
            return
        start, end = self._at(pair[0].start_mark), self._end(pair[1])
        if "#" in (old := self.text[start:end]) and "\n" in old:  # the comments inside a value that is replaced
            self.comment(item, old)
        if value is not None:
            self._edits.append((start, end, f"{written(key)}: {written(value)}"))
        elif mapping.flow_style:
            self._edits.append((start, end + len(re.findall(r"^\s*,|^", self.text[end:])[0]), ""))
        else:
            line = self._lines[pair[0].start_mark.line]
            is_alone = not self.text[line:start].strip() and self.text[end] == "\n"
            self._edits.append((line - 1 if is_alone else start, end, ""))

    def comment(self, item: Any, text: str) -> None:
        """Above a list item."""
        start = self._lines[item.start_mark.line]
        indent = " " * max(item.start_mark.column - 2, 0)
        self._edits.append((start, start, "".join(f"{indent}# {line}\n" for line in text.splitlines())))

    def append(self, key: str, items: list[dict[str, Any]]) -> None:
        """To the list under a key at the top, which may be empty or missing."""
        keys, sequence = [name for name, _ in self.root.value], value_of(self.root, key)
        indent = " " * (sequence.start_mark.column if sequence and sequence.value else 2)
        blocks = "".join(f"\n{indent}- " + f"\n{indent}  ".join(_lines_of(item)) + "\n" for item in items)
        end = len(self.text)
        if sequence is None:
            blocks = f"\n{key}:{blocks}"
        else:
            following = (name for name in keys if name.start_mark.line >= sequence.end_mark.line and name.value != key)
            end = next((self._lines[name.start_mark.line] for name in following), end)
            # Blank lines and comments at the margin lead up to the next key.
            while end and self.text[line := self.text.rfind("\n", 0, end - 1) + 1] in "#\n":
                end = line
            if not sequence.value:
                self._edits.append((self._at(sequence.start_mark), self._at(sequence.end_mark), ""))
        self._edits.append((end, end, blocks))

    def _insert(self, mapping: Any, pair: str) -> None:
        if mapping.flow_style:
            start = self.text.index("{", self._at(mapping.start_mark)) + 1
            self._edits.append((start, start, f"{pair}, "))
        else:
            end = self.text.index("\n", self._end(value_of(mapping, "text") or mapping.value[-1][1]))
            self._edits.append((end, end, f"\n{' ' * mapping.value[0][0].start_mark.column}{pair}"))

    def _at(self, mark: Any) -> int:
        return int(self._lines[mark.line] + mark.column)

    def _end(self, node: Any) -> int:
        """The parser lets a block run on to the next key, over blank lines and comments."""
        if isinstance(node, yaml.CollectionNode) and not node.flow_style:
            return self._end(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
        start = self._at(node.start_mark)
        return start + len(self.text[start : self._at(node.end_mark)].rstrip())


def _lines_of(item: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in item.items():
        if isinstance(value, dict):
            lines += [f"{key}:", *(f"  {written(name)}: {written(entry)}" for name, entry in value.items())]
        else:
            lines.append(f"{key}: {written(value)}")
    return lines
