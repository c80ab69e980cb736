"""The commands of Claude's memory tool. Their replies have the words of the SDK's own tool."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from ....ledger.errors import InvalidInput
from .files import ROOT, Editor, Path, Tree, content_of, is_file

_MAX_LINES = 999_999
_MAX_NAME_BYTES, _MAX_PATH_BYTES = 255, 4_096
_DIRECTORY_BYTES = 4_096  # What most file systems report.
_LEVELS_LISTED = 2
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Target(NamedTuple):
    """A path as the model gave it, and where it leads."""

    given: str
    path: Path

    @classmethod
    def of(cls, given: str) -> "Target":
        """Resolve `.` and `..`, and refuse a path that would leave the root."""
        _require_root(given)
        asked, names = cls(given, ()), list[str]()
        if _UNSHOWABLE.search(given):
            raise asked.error("not a path this module accepts", "a character that cannot be shown")
        for name in given.removeprefix(ROOT).split("/"):
            if len(name.encode()) > _MAX_NAME_BYTES or len(given.encode()) > _MAX_PATH_BYTES:
                raise asked.error("not a path this module accepts", "too many characters")
            if name == ".." and not names:
                raise asked.error("path leads outside the root")
            if name == "..":
                names.pop()
            elif name not in ("", "."):
                names.append(name)
        return cls(given, tuple(names))

    def error(self, what: str, fault: str | None = None) -> InvalidInput:
        shown = _UNSHOWABLE.sub(
            "\ufffd", self.given.removeprefix(ROOT).lstrip("/")[:_MAX_PATH_BYTES]
        )
        why = f". the name has {fault}" if fault else ""
        return InvalidInput(f"memory: {what}: {json.dumps(shown, ensure_ascii=False)}{why}")


def view(tree: Tree, path: str, view_range: list[int] | None) -> str:
    target = Target.of(path)
    if (fact := tree.file(target.path)) is None:
        if tree.kind(target.path) is None:
            raise _missing(target)
        heading = f"Here're the files and directories up to {_LEVELS_LISTED} levels deep in {path}"
        lines = [f"{_size(_DIRECTORY_BYTES)}\t{path}", *_listing(tree, target.path)]
        return "\n".join([f"{heading}, excluding hidden items:", *lines])
    if len(lines := content_of(fact).split("\n")) > _MAX_LINES:
        raise InvalidInput(f"File {path} exceeds maximum line limit of {_MAX_LINES:,} lines.")
    first, last = view_range if view_range and len(view_range) == 2 else (1, -1)
    shown = _numbered(lines, max(first, 1) - 1, len(lines) if last == -1 else last)
    return f"Here's the content of {path} with line numbers:\n{shown}"


def create(tree: Editor, path: str, file_text: str) -> str:
    tree.create(_free(tree, Target.of(path)), file_text)
    return f"File created successfully at: {path}"


def str_replace(tree: Editor, path: str, old_str: str, new_str: str) -> str:
    content = _read(tree, target := Target.of(path))
    if not (count := content.count(old_str)):
        raise InvalidInput(
            f"No replacement was performed, old_str `{old_str}` did not appear verbatim in {path}."
        )
    numbers = list(_lines_with(content, old_str))
    if count > 1:
        raise InvalidInput(
            f"No replacement was performed. Multiple occurrences of old_str `{old_str}` in lines: "
            f"{', '.join(map(str, numbers))}. Please ensure it is unique"
        )
    tree.write(target.path, edited := content.replace(old_str, new_str))
    return (
        "The memory file has been edited. Here is the snippet showing the change (with line "
        f"numbers):\n{_numbered(edited.split(chr(10)), max(numbers[0] - 3, 0), numbers[0] + 2)}"
    )


def insert(tree: Editor, path: str, insert_line: int, insert_text: str) -> str:
    content = _read(tree, target := Target.of(path))
    lines = content.removesuffix("\n").split("\n") if content else []
    if not 0 <= insert_line <= len(lines):
        raise InvalidInput(
            f"Invalid `insert_line` parameter: {insert_line}. "
            f"It should be within the range [0, {len(lines)}]."
        )
    lines.insert(insert_line, insert_text.rstrip("\n"))
    tree.write(target.path, "\n".join(lines).removesuffix("\n") + "\n")
    return f"The file {path} has been edited."


def delete(tree: Editor, path: str) -> str:
    if not _exists_below_root(tree, target := Target.of(path)):
        raise InvalidInput(f"The path {path} does not exist")
    tree.remove(target.path)
    return f"Successfully deleted {path}"


def rename(tree: Editor, old_path: str, new_path: str) -> str:
    _require_root(old_path, new_path)
    if not _exists_below_root(tree, old := Target.of(old_path)):
        raise old.error("no such file or directory")
    if _free(tree, new := Target.of(new_path))[: len(old.path)] == old.path:
        raise new.error("file system error (EINVAL)")
    tree.move(old.path, new.path)
    return f"Successfully renamed {old_path} to {new_path}"


def clear(tree: Editor) -> str:
    tree.remove(())
    return "All memory cleared"


def _require_root(*paths: str) -> None:
    for path in (path for path in paths if not path.startswith(ROOT)):
        raise InvalidInput(f"Path must start with {ROOT}, got: {path}")


def _read(tree: Tree, target: Target) -> str:
    if fact := tree.file(target.path):
        return content_of(fact)
    raise target.error("not a regular file") if tree.kind(target.path) else _missing(target)


def _missing(target: Target) -> InvalidInput:
    return InvalidInput(f"The path {target.given} does not exist. Please provide a valid path.")


def _free(tree: Tree, target: Target) -> Path:
    if tree.is_blocked(target.path):
        raise target.error("not a directory")
    if tree.kind(target.path):
        raise target.error("already exists")
    return target.path


def _exists_below_root(tree: Tree, target: Target) -> bool:
    if not target.path:
        raise target.error("not a path this module accepts")
    if tree.is_blocked(target.path):
        raise target.error("not a directory")
    return tree.kind(target.path) is not None


def _listing(tree: Tree, top: Path) -> Iterator[str]:
    entries: dict[Path, str] = {}
    for path, fact in tree.under(top).items():
        for depth in range(len(top) + 1, min(len(path), len(top) + _LEVELS_LISTED) + 1):
            if path[depth - 1].startswith("."):
                break
            name = "/".join((ROOT, *path[:depth]))
            if depth == len(path) and is_file(fact):
                entries[path] = f"{_size(len(content_of(fact).encode()))}\t{name}"
            else:
                entries[path[:depth]] = f"{_size(_DIRECTORY_BYTES)}\t{name}/"
    return (entries[path] for path in sorted(entries))


def _size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 3)
    size = count / 1024**power
    return f"{size:.{0 if size.is_integer() else 1}f}{'BKMG'[power]}"


def _numbered(lines: list[str], start: int, stop: int) -> str:
    return "\n".join(f"{n:6}\t{line}" for n, line in enumerate(lines[start:stop], start + 1))


def _lines_with(content: str, part: str) -> Iterator[int]:
    """The number of the line on which each occurrence of `part` starts."""
    line, counted, found = 1, 0, content.find(part)
    while found >= 0:
        line += content.count("\n", counted, found)
        yield line
        counted, found = found, content.find(part, found + 1)
