"""Notes with Ed25519 signatures, as https://c2sp.org/signed-note defines them, and their keys.

Keys are spelled as Go's `golang.org/x/mod/sumdb/note` spells them. No error of this module quotes
its input, which might be a private key that was given by mistake. `cryptography` is imported where
it is used, so that other commands do not wait for it.
"""

import re
import secrets
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Self

from ..errors import EverwasError
from ..limits import MAX_NOTE_BYTES

PRIVATE = "PRIVATE+KEY+"
_ED25519 = b"\x01"
_MOST_SIGNATURES = 100
_NAME = r"[^\s+\x00-\x1f\ud800-\udfff]+"
_KEY = re.compile(rf"({_NAME})\+([0-9a-fA-F]{{8}})\+(\S{{44}})")
_SIGNATURE_LINE = re.compile(rf"— ({_NAME}) (\S+)")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]")


class Unsound(EverwasError):
    """A key, note or proof does not check out. The message becomes a verification's `problem`."""


def is_key_name(name: str) -> bool:
    return re.fullmatch(_NAME, name) is not None


def to_base64(data: bytes) -> str:
    return b64encode(data).decode()


def from_base64(text: str) -> bytes:
    """Return the bytes of which `text` is the one standard encoding, or else no bytes."""
    try:
        data = b64decode(text, validate=True)
    except ValueError:
        return b""
    return data if to_base64(data) == text else b""


@dataclass(frozen=True)
class Verifier:
    """The public half of a key. As a string it is `NAME+ID+KEY`."""

    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        if PRIVATE in text:
            raise Unsound("the verifier key is a private key; give the one that `keygen` printed")
        name, key_id, public = _split_key(text, "the verifier key")
        if (verifier := cls(name, public)).id != key_id:
            raise Unsound("the verifier key is damaged: its id does not fit its name and key")
        return verifier

    def __str__(self) -> str:
        return f"{self.label}+{to_base64(_ED25519 + self.public)}"

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    @property
    def label(self) -> str:
        return f"{self.name}+{self.id.hex()}"

    def open(self, note: str) -> str:
        """Return the text of a note that this key has signed. Others' signatures are ignored."""
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        text, signatures = split_note(note)
        own = [s[4:] for name, s in signatures if (name, s[:4]) == (self.name, self.id)]
        if not own:
            raise Unsound(f"the checkpoint has no signature by the key {self.label}")
        try:
            for signature in own:
                Ed25519PublicKey.from_public_bytes(self.public).verify(signature, text.encode())
        except InvalidSignature:
            raise Unsound("the checkpoint has been altered: its signature does not fit") from None
        return text


@dataclass(frozen=True)
class Signer:
    """The private half of a key."""

    name: str
    seed: bytes = field(repr=False, default_factory=lambda: secrets.token_bytes(32))

    @classmethod
    def parse(cls, text: str) -> Self:
        if not text.startswith(PRIVATE):
            raise Unsound("it is not a private key")
        name, key_id, seed = _split_key(text.removeprefix(PRIVATE), "the key")
        if (signer := cls(name, seed)).verifier.id != key_id:
            raise Unsound("the key is damaged")
        return signer

    def secret(self) -> str:
        """Return the key as `parse` reads it."""
        return f"{PRIVATE}{self.verifier.label}+{to_base64(_ED25519 + self.seed)}"

    @property
    def verifier(self) -> Verifier:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        public = Ed25519PrivateKey.from_private_bytes(self.seed).public_key()
        return Verifier(self.name, public.public_bytes_raw())

    def sign(self, text: str) -> str:
        """Return the signed note of `text`, which must end in a line feed."""
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        signature = Ed25519PrivateKey.from_private_bytes(self.seed).sign(text.encode())
        return f"{text}\n— {self.name} {to_base64(self.verifier.id + signature)}\n"


def split_note(note: str) -> tuple[str, list[tuple[str, bytes]]]:
    """Return a note's text, unchecked, and each signature with the name of its key."""
    if len(note) > MAX_NOTE_BYTES:
        raise Unsound(f"the checkpoint is over the limit of {MAX_NOTE_BYTES:,} bytes")
    if _CONTROL.search(note):
        raise Unsound("the checkpoint is not a signed note: it has a control character")
    text, blank, rest = note.rpartition("\n\n")
    if not blank or not rest.endswith("\n"):
        raise Unsound("the checkpoint is cut short, or is not a signed note")
    if len(lines := rest[:-1].split("\n")) > _MOST_SIGNATURES:
        raise Unsound(f"the checkpoint has more than {_MOST_SIGNATURES} signatures")
    signatures: list[tuple[str, bytes]] = []
    for found in map(_SIGNATURE_LINE.fullmatch, lines):
        if not found or len(signature := from_base64(found[2])) < 5:
            raise Unsound("the checkpoint has a malformed signature line")
        signatures.append((found[1], signature))
    return text + "\n", signatures


def _split_key(text: str, what: str) -> tuple[str, bytes, bytes]:
    found = _KEY.fullmatch(text)
    key = from_base64(found[3]) if found else b""
    if not found or len(key) != 33 or key[:1] != _ED25519:
        raise Unsound(f"{what} is not an Ed25519 key of the form NAME+ID+KEY")
    return found[1], bytes.fromhex(found[2]), key[1:]
