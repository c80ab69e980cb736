"""Key files, and signing a scope's tree without ever contradicting an earlier signature.

Beside a key `FILE` is the folder `FILE.signed`, with the last checkpoint that it signed under each
origin. That record is not in the database, since a restored backup would take it back in time
together with the log.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from os import PathLike
from pathlib import Path

from ..base.display import excerpt
from ..base.validation import check_name
from ..db.session import Session
from ..errors import Conflict, InvalidInput, NotFound
from ..limits import MAX_NOTE_BYTES
from ..store.heads import Head
from ..store.log import hash_at
from .files import path_of
from .merkle import Tree
from .signed_note import PRIVATE, Signer, Unsound, is_key_name, split_note
from .tree_head import TreeHead, commit_hashes


def generate_key(path: str | PathLike[str], name: str) -> str:
    """Write a new Ed25519 key, for signing checkpoints and proofs, that only its owner can read.

    Args:
        path: A new file. The folder `PATH.signed` is made beside it, for what the key signs.
        name: The key's name, such as example.com/memory, with which each origin starts.

    Returns:
        The verifier key, which is public. Give it to whoever is to check the signatures.

    Raises:
        InvalidInput: The name has a space or a `+`, or the file cannot be written.
        Conflict: The file exists.
    """
    file = path_of(path, "path")
    if not is_key_name(check_name(name, "name")):
        raise InvalidInput("name: a key's name has no spaces and no +, as in example.com/memory")
    signer = Signer(name)
    try:
        if os.path.lexists(file):
            raise Conflict(f"{file} exists, and a key is never replaced{_its_verifier(file)}")
        _record_beside(file).mkdir(0o700, exist_ok=True)
        _write_durably(file, signer.secret() + "\n", os.O_EXCL)
        _sync_folder(file.parent)
    except OSError as error:
        raise InvalidInput(f"cannot write {file}: {error.strerror}") from None
    return str(signer.verifier)


class SigningKey:
    """A private key with the record of what it has signed. Get one from `signing_key`."""

    def __init__(self, signer: Signer, record: Path) -> None:
        self._signer = signer
        self._record = record
        self.verifier = signer.verifier

    def sign_head(self, session: Session, main: Head) -> str:
        """Return the signed checkpoint of main, once the record has it on disk.

        Raises `Conflict` unless main extends the last tree that was signed under its origin.
        """
        scope, first = excerpt(main.scope_name), hash_at(session, main, 1)
        if first is None:
            raise NotFound(f"scope {scope} has no commit on main, so there is nothing to sign")
        tree, hashes = Tree(), commit_hashes(session, main, 0, main.seq)
        head = TreeHead(self._signer.name, first, 0, b"")
        file = self._record / sha256(head.origin.encode()).hexdigest()
        if (last := _last_signed(file)) and (departure := last.departure(hashes, tree)):
            raise Conflict(
                f"signing {scope} could contradict the checkpoint in {file}: {departure}. "
                "Bring the signed commits back to main, or make a key with another name"
            )
        tree.extend(hashes)
        note = self._signer.sign(head._replace(size=tree.size, root=tree.root()).text)
        _write_durably(partial := self._record / "partial", note, os.O_TRUNC)
        partial.replace(file)
        _sync_folder(self._record)
        return note


@contextmanager
def signing_key(path: object, record: object = None) -> Iterator[SigningKey]:
    """Read a key, and keep its other users waiting for the block.

    Take the database's snapshot inside the block, so that it is no older than the record.
    """
    from filelock import FileLock

    signer = _read_signer(file := path_of(path, "sign"))
    folder = _record_beside(file.resolve()) if record is None else path_of(record, "record")
    if not folder.is_dir():
        raise InvalidInput(
            f"{folder} is missing, and without that record of what the key has signed, it could "
            "contradict itself. Bring the folder along with the key, or name it as `record`; "
            "only if the key has signed nothing, make an empty one"
        )
    try:
        with FileLock(folder / "lock", mode=0o600):
            yield SigningKey(signer, folder)
    except OSError as error:
        raise InvalidInput(f"cannot keep the record in {folder}: {error.strerror}") from None


def _read_signer(file: Path) -> Signer:
    try:
        with file.open(encoding="utf-8", errors="replace") as opened:
            mode, text = os.fstat(opened.fileno()).st_mode, opened.read(MAX_NOTE_BYTES)
        if mode & 0o077 and text.startswith(PRIVATE):
            raise InvalidInput(
                f"{file} is open to other users; `chmod 600` it, if it is still safe"
            )
        return Signer.parse(text.strip())
    except OSError as error:
        raise InvalidInput(f"cannot read {file}: {error.strerror}") from None
    except Unsound as error:
        raise InvalidInput(f"{file} is not what `everwas keygen` writes: {error}") from None


def _its_verifier(file: Path) -> str:
    """The shell has just emptied the verifier's file, if `keygen FILE > VERIFIER` was run again."""
    with suppress(InvalidInput):
        if file.is_file():
            return f"; its verifier key is {_read_signer(file).verifier}"
    return ""


def _record_beside(key: Path) -> Path:
    return key.parent / f"{key.name}.signed"


def _last_signed(file: Path) -> TreeHead | None:
    """The signature is not checked, so a new key of the same name can take the record over."""
    try:
        return TreeHead.parse(split_note(file.read_text("utf-8", "replace"))[0])
    except FileNotFoundError:
        return None
    except Unsound:
        raise Conflict(
            f"{file} is damaged; put the last checkpoint that was signed for this scope there"
        ) from None


def _write_durably(file: Path, text: str, flag: int) -> None:
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | flag, 0o600), "wb") as opened:
        opened.write(text.encode())
        opened.flush()
        os.fsync(opened.fileno())


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
