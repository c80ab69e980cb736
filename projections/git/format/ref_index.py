"""Read and write the register, which lists an export's branches and tags.

Git refs cannot hold every name, nor say who made a branch and where, and a closed branch has no
ref. The register records all of that in one JSON file, on a Git branch of its own. Its commits have
the last commit of each branch as a parent, so that Git does not collect those as garbage.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from ....ledger.base.times import Calendar
from ....ledger.base.type_adapters import adapter
from ....ledger.base.validation import check_name
from ....ledger.errors import InvalidInput
from ....ledger.store.branches import Branch, Tag
from ....ledger.store.heads import MAIN
from ..repository import Repository

REGISTER_REF = "refs/heads/everwas/register"
# In a repository made by `git clone`, the register is under this ref instead.
ORIGINS_REGISTER = "refs/remotes/origin/everwas/register"
FILE = "register.json"
_FOLDERS = ("proposal", "diverged", "everwas")

Named = TypeVar("Named", Branch, Tag)


@dataclass
class Register:
    """The content of `register.json`. The field names are stored format.

    Attributes:
        branches: Every branch but main, open or closed.
        tags: Every tag.
        commits: The id of the Git commit for each ledger hash that a branch or tag names.
    """

    branches: list[Branch] = field(default_factory=list)
    tags: list[Tag] = field(default_factory=list)
    commits: dict[str, str] = field(default_factory=dict)

    def text(self) -> str:
        """Serialise the register as JSON."""
        return adapter(Register).dump_json(self, indent=1).decode() + "\n"

    def refs(self) -> dict[str, str]:
        """Map the Git ref of each open branch and each tag to the id of its Git commit."""
        named = [("heads", branch) for branch in self.branches if branch.status == "open"]
        return {
            f"refs/{kind}/{ref_name(each.name)}": self.commits[each.hash]
            for kind, each in (*named, *(("tags", tag) for tag in self.tags))
            if each.hash in self.commits and each.hash is not None
        }


def identity(each: Branch | Tag) -> tuple[datetime | None, str | None]:
    """Return when and by whom a branch or tag was created, which identifies it in every database.

    The name cannot serve, because a pull renames a branch or tag whose name is taken.
    """
    return each.created_at, each.created_by


def by_identity(listed: Iterable[Named]) -> dict[tuple[datetime | None, str | None], Named]:
    """Index branches or tags by their `identity`."""
    return {identity(each): each for each in listed}


def register_commit(refs: dict[str, str]) -> str | None:
    """Return the id of the register's latest Git commit, or None if there is no register."""
    return refs.get(REGISTER_REF) or refs.get(ORIGINS_REGISTER)


def read_register(repository: Repository, refs: dict[str, str]) -> Register:
    """Read and validate a repository's register, or return an empty one if it has none."""
    if (commit := register_commit(refs)) is None:
        return Register()
    with repository.reading() as read:
        text = read(commit, FILE) or b""
    try:
        register = adapter(Register).validate_json(text, strict=True)
    except ValueError:
        raise InvalidInput(f"{FILE}, on the branch everwas/register, cannot be read") from None
    entries = *register.branches, *register.tags
    if (
        not all(map(_is_valid, entries))
        or len({each.name for each in entries} - {MAIN}) < len(entries)
        or not all(re.fullmatch("[0-9a-f]{40,64}", commit) for commit in register.commits.values())
    ):
        raise InvalidInput(f"{FILE}, on the branch everwas/register, has a faulty entry")
    return register


def _is_valid(entry: Branch | Tag) -> bool:
    numbers = [entry.seq] if isinstance(entry, Tag) else [entry.forked_at, entry.head]
    try:
        check_name(entry.name, "name")
        check_name(entry.created_by, "created_by")
        Calendar().read(entry.created_at, "created_at")
    except InvalidInput:
        return False
    in_order = 0 <= numbers[0] <= numbers[-1] < 2**62
    return in_order and (entry.hash is None or bool(re.fullmatch("[0-9a-f]{64}", entry.hash)))


def ref_name(name: str) -> str:
    """Turn the name of a branch or tag into a name that Git and any file system accept.

    Unsafe characters are percent-encoded, and a very long name is cut and given a digest.
    """
    folder, slash, rest = name.partition("/")
    prefix, rest = (folder + slash, rest) if rest and folder in _FOLDERS[:2] else ("", name)
    unsafe = r"[^A-Za-z0-9_.-]|^[.-]|\.(?=\.|$|lock$)" + ("|^." if rest in _FOLDERS else "")
    safe = re.sub(unsafe, lambda m: "".join(f"%{byte:02X}" for byte in m[0].encode()), rest)
    if len(safe) > 120:
        safe = f"{safe[:100]}%{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return prefix + safe
