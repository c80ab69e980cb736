"""The Merkle tree of RFC 6962, section 2.1, computed from a stream of leaves."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

# Gives the leaves from one index up to another, counting from 0.
Leaves = Callable[[int, int], Iterable[bytes]]


class Tree:
    """A growing tree. It keeps only the root of one perfect subtree for each bit of `size`."""

    def __init__(self, leaves: Iterable[bytes] = ()) -> None:
        self.size = 0
        self._peaks: list[bytes] = []
        self.extend(leaves)

    def extend(self, leaves: Iterable[bytes]) -> None:
        peaks = self._peaks
        for leaf in leaves:
            self.size = carry = self.size + 1
            peak = _leaf_hash(leaf)
            while not carry & 1:
                peak, carry = _node_hash(peaks.pop(), peak), carry >> 1
            peaks.append(peak)

    def root(self) -> bytes:
        """Return the Merkle Tree Hash of the leaves so far."""
        *left, root = self._peaks or [sha256().digest()]
        for peak in reversed(left):
            root = _node_hash(peak, root)
        return root


def audit_path(leaves: Leaves, index: int, size: int) -> list[bytes]:
    """Return the hashes that lead from a leaf to the root, starting with the leaf's sibling."""
    return [Tree(leaves(start, end)).root() for start, end in _siblings(index, size)]


def root_from_path(leaf: bytes, index: int, size: int, path: Sequence[bytes]) -> bytes | None:
    """Return the root that an audit path leads to, or None if it cannot be that leaf's path."""
    if not 0 <= index < size or len(path) != len(siblings := _siblings(index, size)):
        return None
    node = _leaf_hash(leaf)
    for (start, _), sibling in zip(siblings, path, strict=True):
        node = _node_hash(sibling, node) if start < index else _node_hash(node, sibling)
    return node


def _siblings(index: int, size: int) -> list[tuple[int, int]]:
    """Return the range of leaves under each node of a leaf's audit path, lowest node first."""
    start, end, ranges = 0, size, list[tuple[int, int]]()
    while end - start > 1:
        split = start + (1 << (end - start - 1).bit_length() - 1)
        ranges.append((split, end) if index < split else (start, split))
        start, end = (start, split) if index < split else (split, end)
    return ranges[::-1]


def _leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def _node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()
