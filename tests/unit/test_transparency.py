"""The Merkle tree and signed notes, against the values that other projects have published."""

from hashlib import sha256

import pytest

from everwas.ledger.proofs.merkle import Tree, audit_path, root_from_path
from everwas.ledger.proofs.signed_note import Signer, Unsound, Verifier, to_base64
from everwas.ledger.proofs.tree_head import TreeHead

# The test vectors of Certificate Transparency's reference implementation of RFC 6962.
LEAVES = [bytes.fromhex(each) for each in ["", "00", "10", "2021", "3031", "40414243"]]
LEAVES += [bytes(range(0x50, 0x58)), bytes(range(0x60, 0x70))]
ROOTS = """
e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d
fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125
aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77
d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7
4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4
76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef
ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c
5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328
"""
PATH_OF_5_IN_8 = """
bc1a0643b12e4d2d7c77918f44e0f4f79a838b6cf9ec5b5c283e1f4d88599e6b
ca854ea128ed050b41b35ffc1b87b8eb2bde461e9e3b5596ece6b9d5975a0ae0
d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7
"""

# The example in the documentation of golang.org/x/mod/sumdb/note.
PRIVATE = "PRIVATE+KEY+PeterNeumann+c74f20a3+AYEKFALVFGyNhPJEMzD1QIDr+Y7hfZx09iUvxdXHKDFz"
PUBLIC = "PeterNeumann+c74f20a3+ARpc2QcUPDhMQegwxbzhKqiBfsVkmqq/LDE4izWy10TW"
TEXT = (
    "If you think cryptography is the answer to your problem,\n"
    "then you don't know what your problem is.\n"
)
SIGNATURE = (
    "— PeterNeumann x08go/ZJkuBS9UG/SffcvIAQxVBtiFupLLr8pAcElZInNIuGUgYN1FFYC2pZSNXgKvqfqdngotpRZb"
    "6KE6RyyBwJnAM=\n"
)
NOTE = f"{TEXT}\n{SIGNATURE}"


def test_the_roots_and_a_path_are_the_published_ones():
    assert [Tree(LEAVES[:n]).root().hex() for n in range(9)] == ROOTS.split()
    path = audit_path(lambda start, end: LEAVES[start:end], 5, 8)
    assert [each.hex() for each in path] == PATH_OF_5_IN_8.split()


def test_a_path_leads_to_the_root_only_from_its_own_leaf_and_place():
    leaves = [sha256(bytes([n])).digest() for n in range(35)]
    for size in range(1, len(leaves)):
        root = Tree(leaves[:size]).root()
        for index in range(size):
            path = audit_path(lambda start, end: leaves[start:end], index, size)
            assert root_from_path(leaves[index], index, size, path) == root
            assert root_from_path(leaves[index + 1], index, size, path) != root
            assert root_from_path(leaves[index], index + 1, size, path) != root
            assert root_from_path(leaves[index], index, size, [*path, root]) is None


def test_keys_and_notes_have_the_published_bytes():
    signer = Signer.parse(PRIVATE)
    assert (signer.secret(), str(signer.verifier), signer.sign(TEXT)) == (PRIVATE, PUBLIC, NOTE)
    assert Verifier.parse(PUBLIC).open(NOTE) == TEXT
    assert repr(signer) == "Signer(name='PeterNeumann')"


def test_other_keys_signatures_are_ignored_and_a_wrong_one_of_ours_is_not():
    ours = Verifier.parse(PUBLIC)
    others = "".join(Signer("PeterNeumann").sign(TEXT).split("\n\n")[1] for _ in range(20))
    others += f"— witness.example {to_base64(bytes(5000))}\n"
    assert ours.open(f"{TEXT}\n{others}{SIGNATURE}{others}") == TEXT
    with pytest.raises(Unsound, match="no signature by the key PeterNeumann"):
        ours.open(f"{TEXT}\n{others}")
    with pytest.raises(Unsound, match="altered"):
        ours.open(f"{NOTE}— PeterNeumann {to_base64(ours.id + bytes(64))}\n")
    with pytest.raises(Unsound, match="more than 100 signatures"):
        ours.open(NOTE + 5 * others)


def test_a_text_may_have_empty_lines_but_no_control_characters():
    signer = Signer("a")
    assert signer.verifier.open(signer.sign("one\n\ntwo\n")) == "one\n\ntwo\n"
    with pytest.raises(Unsound, match="control character"):
        signer.verifier.open(signer.sign("one\ttwo\n"))


def test_a_checkpoint_may_have_extension_lines_and_nothing_else_out_of_form():
    signer = Signer("a")
    head = TreeHead("a", "0" * 64, 10, bytes(32))
    assert TreeHead.open(signer.sign(head.text + "extension\n"), signer.verifier) == head
    for text in (
        head.text.replace("\n10\n", "\n010\n"),
        head.text.replace("A=", "B="),
        head.text + "\nafter an empty line\n",
        head._replace(name="b").text,
    ):
        with pytest.raises(Unsound):
            TreeHead.open(signer.sign(text), signer.verifier)
