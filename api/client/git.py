"""The part of `Memory` that exports a scope to Git, and keeps the two in step."""

from os import PathLike

from ...ledger.base.display import excerpt
from ...ledger.base.validation import check_path
from ...ledger.errors import InvalidInput, NotFound
from ...ledger.queries.points import Point
from ...ledger.store.branches import branch_name
from ...ledger.store.heads import MAIN
from ...ledger.store.leases import check_leases
from ...ledger.versioning.merge import Resolve, check_resolve
from ...projections.git import mirror
from ...projections.git.inbound.pull import Pulled, pull
from ...projections.git.mirror import Mirror
from ...projections.git.outbound.export import Exported, export
from ...projections.git.remote import Pushed, Remote, locate, push
from ...workers.catch_up import update_mirror_now
from .base import MemoryBase
from .signatures import documents_arguments


@documents_arguments
class GitSync(MemoryBase):
    """The calls of `Memory` that read or write a Git repository."""

    def export(self, path: str | PathLike[str], *, as_of: Point | None = None) -> Exported:
        """Write the history as a Git repository, or add to an earlier export.

        Main comes with the scope's tags and branches. Another branch, or an export with `as_of`,
        comes alone.

        Args:
            path: A new folder, or an earlier export.
            as_of: Export the history only up to this point. Default: all of it.

        Returns:
            Where the export is, and how many commits were added.

        Raises:
            NotFound: There are no commits to export.
            Conflict: The folder has files or changes that everwas did not write.
            Locked: Another export to the folder is running.
        """
        folder, address, seq = check_path(path), self._address, None
        if as_of is not None:
            with self._reading() as at:
                place = at.place(as_of, "as_of")
                address, seq = (
                    address._replace(branch=branch_name(at.session, place.head)),
                    place.seq,
                )
        return export(self._database, address, seq, folder)

    def push(self, remote: Remote) -> Pushed:
        """Send the whole scope, with its tags and branches, to a Git remote.

        Args:
            remote: A Git URL, or a bare repository.

        Returns:
            How many commits were sent.

        Raises:
            InvalidInput: This memory is not on main.
            NotFound: The scope has no commits.
            Conflict: The remote is ahead, so pull first.
        """
        return push(self._database, self._scope_on_main("push"), locate(remote), self._check_leases)

    def pull(
        self, source: Remote, *, resolve: Resolve | None = None, dry_run: bool = False
    ) -> Pulled:
        """Take in other databases' commits, and people's edits, from an export.

        If both sides have new commits, those that were made here move to a branch, to be merged.

        Args:
            source: An export's folder, or a Git URL.

        Returns:
            What was taken in.

        Raises:
            InvalidInput: This memory is not on main, or the source cannot be used.
            Conflict: An edit clashes with a newer commit, and `resolve` is not given.
        """
        scope, types = self._scope_on_main("pull"), self._runtime.types
        where, resolve = locate(source), check_resolve(resolve)
        return pull(self._database, scope, self._actor, types, where, resolve, bool(dry_run))

    def mirror(self) -> Mirror | None:
        """Read where the scope is mirrored, and how far behind the mirror is.

        Returns:
            The mirror, or None if the scope has none.
        """
        with self._reading() as at:
            return mirror.read_mirror(at.session, at.head)

    def set_mirror(self, target: Remote | None) -> Mirror | None:
        """Have the workers keep a Git remote or a folder current.

        The first copy is made now, so that a target that does not work is not kept.

        Args:
            target: A Git URL, a bare repository or a folder. None stops the mirroring.

        Returns:
            The mirror, or None if it was stopped.

        Raises:
            InvalidInput: This memory is not on main, or the target cannot be used.
            NotFound: The scope does not exist.
        """
        scope = self._scope_on_main("set_mirror")
        checked = None if target is None else mirror.check_target(locate(target))
        with self._reading() as at:
            if not at.head.seq:
                raise NotFound(f"there is no scope {excerpt(scope)}")
        if checked:
            self._check_leases()
            mirror.send(self._database, scope, checked)
        with self._locked() as (session, head):
            mirror.set_mirror(session, head, checked)
        update_mirror_now(self._database, scope)
        return self.mirror()

    def _check_leases(self) -> None:
        with self._database.session() as session:
            check_leases(self._database, session, self._actor)

    def _scope_on_main(self, call: str) -> str:
        self._refuse_if_proposing(call)
        if self._address.branch != MAIN:
            raise InvalidInput(f"{call}: this covers the whole scope, so call it on main")
        return self._address.scope
