"""The part of `Memory` that goes through Git."""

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


class GitSync(MemoryBase):
    def export(self, path: str | PathLike[str], *, as_of: Point | None = None) -> Exported:
        """Write the history as a Git repository, or add to an earlier export.

        Main comes with the scope's tags and branches. Another branch, or an `as_of`, comes alone.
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
        """Send the whole scope to a Git URL or a bare repository, which must not be ahead."""
        return push(self._database, self._whole_scope("push"), locate(remote), self._check_leases)

    def pull(
        self, source: Remote, *, resolve: Resolve | None = None, dry_run: bool = False
    ) -> Pulled:
        """Take in what a folder or Git URL has: other databases' commits, and people's edits.

        If both sides have gone on, the commits made here move to a branch, to be merged. An edit
        that clashes with a newer commit is a `Conflict`, unless `resolve` settles it.
        """
        scope, types = self._whole_scope("pull"), self._runtime.types
        where, resolve = locate(source), check_resolve(resolve)
        return pull(self._database, scope, self._actor, types, where, resolve, bool(dry_run))

    def mirror(self) -> Mirror | None:
        """The scope's mirror, if it has one."""
        with self._reading() as at:
            return mirror.read_mirror(at.session, at.head)

    def set_mirror(self, target: Remote | None) -> Mirror | None:
        """Have the workers keep a Git remote or a folder current. None stops that.

        The first copy is made now, so that a target that does not work is not kept.
        """
        scope = self._whole_scope("set_mirror")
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

    def _whole_scope(self, call: str) -> str:
        self._refuse_if_proposing(call)
        if self._address.branch != MAIN:
            raise InvalidInput(f"{call}: this covers the whole scope, so call it on main")
        return self._address.scope
