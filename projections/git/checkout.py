"""Update the working tree of an export without overwriting anyone's changes."""

from .repository import INCOMING, MAIN_REF, Repository

# While the working tree is being updated, this ref names the old commit and `INCOMING` names the
# new one. Both outlive a crash, so that the next export can finish the update.
_LEAVING = "refs/everwas/leaving"


class Checkout(Repository):
    """A repository that has a working tree."""

    def head_commit(self) -> str | None:
        """Return the id of the commit that is checked out, or None if there is no commit yet."""
        return self.git("rev-list", "--ignore-missing", "-1", "HEAD", "--").strip() or None

    def was_interrupted(self) -> bool:
        """Return whether an earlier `advance` started and did not finish."""
        return bool(self.git("for-each-ref", INCOMING))

    def on_main(self) -> bool:
        """Return whether the branch that is checked out is main."""
        return self.git("branch", "--show-current").strip() == "main"

    def modified(self) -> list[str]:
        """List the tracked files that have uncommitted changes."""
        status = self.git(
            "--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "-uno"
        )
        return [entry[3:] for entry in status.split("\0") if entry]

    def untracked(self) -> set[str]:
        """List the untracked files, including ignored ones, which Git would silently overwrite."""
        listed = self.git("ls-files", "-z", "--others").split("\0")
        return {path.rstrip("/") for path in listed if path}

    def advance(self, parent: str | None, commit: str) -> None:
        """Move the working tree, the index and main from `parent` to `commit`."""
        if parent:
            self.git("update-ref", _LEAVING, parent)
        self.git("update-ref", INCOMING, commit)
        self.git("read-tree", "-m", "-u", *filter(None, [parent]), INCOMING)
        self._arrive(parent)

    def finish_interrupted(self) -> None:
        """Complete a checkout that was cut short, unless someone has changed a file since."""
        if not self.was_interrupted():
            return
        parent = self.head_commit()
        unmoved = parent == self.refs().get(_LEAVING)
        if parent and not unmoved and self.git("rev-list", "-1", f"{INCOMING}..{parent}"):
            return
        self.git("read-tree", INCOMING)
        # A file that matches neither the old commit nor the new one was changed by a person.
        list_changed = ("diff", "--name-only", "--no-ext-diff", "-z")
        edited = set(self.git(*list_changed, "--diff-filter=MT").split("\0"))
        edited &= set(self.git(*list_changed, parent).split("\0")) if parent else edited
        if edited - {""}:
            self.git("read-tree", parent or "--empty")
        else:
            self.git("read-tree", "--reset", "-u", INCOMING)
            self._arrive(parent)

    def _arrive(self, parent: str | None) -> None:
        """Point main at the incoming commit, and delete the refs that mark the update."""
        self.git("update-ref", MAIN_REF, INCOMING, parent or "")
        self.git("symbolic-ref", "HEAD", MAIN_REF)
        self.git("update-ref", "-d", _LEAVING)
        self.git("update-ref", "-d", INCOMING)
