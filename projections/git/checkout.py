"""The working files of an export, which are brought forward without overwriting anyone's."""

from .repository import INCOMING, MAIN_REF, Repository

_LEAVING = "refs/everwas/leaving"


class Checkout(Repository):
    def tip(self) -> str | None:
        """The commit that is checked out, if there is one yet."""
        return self.git("rev-list", "--ignore-missing", "-1", "HEAD", "--").strip() or None

    def was_interrupted(self) -> bool:
        return bool(self.git("for-each-ref", INCOMING))

    def on_main(self) -> bool:
        return self.git("branch", "--show-current").strip() == "main"

    def modified(self) -> list[str]:
        status = self.git(
            "--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "-uno"
        )
        return [entry[3:] for entry in status.split("\0") if entry]

    def untracked(self) -> set[str]:
        """Ignored files too, which Git itself would overwrite without a word."""
        listed = self.git("ls-files", "-z", "--others").split("\0")
        return {path.rstrip("/") for path in listed if path}

    def advance(self, parent: str | None, commit: str) -> None:
        if parent:
            self.git("update-ref", _LEAVING, parent)
        self.git("update-ref", INCOMING, commit)
        self.git("read-tree", "-m", "-u", *filter(None, [parent]), INCOMING)
        self._arrive(parent)

    def finish_interrupted(self) -> None:
        """Complete a checkout that was cut short, unless someone has changed a file since."""
        if not self.was_interrupted():
            return
        parent = self.tip()
        unmoved = parent == self.refs().get(_LEAVING)
        if parent and not unmoved and self.git("rev-list", "-1", f"{INCOMING}..{parent}"):
            return
        self.git("read-tree", INCOMING)
        changed = ("diff", "--name-only", "--no-ext-diff", "-z")
        neither = set(self.git(*changed, "--diff-filter=MT").split("\0"))
        neither &= set(self.git(*changed, parent).split("\0")) if parent else neither
        if neither - {""}:
            self.git("read-tree", parent or "--empty")
        else:
            self.git("read-tree", "--reset", "-u", INCOMING)
            self._arrive(parent)

    def _arrive(self, parent: str | None) -> None:
        self.git("update-ref", MAIN_REF, INCOMING, parent or "")
        self.git("symbolic-ref", "HEAD", MAIN_REF)
        self.git("update-ref", "-d", _LEAVING)
        self.git("update-ref", "-d", INCOMING)
