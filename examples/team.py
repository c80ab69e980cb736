"""Three agents share a team's memory at once, a lead reviews one, and another is undone.

Run it with `python examples/team.py`. It needs no model and no key.
"""

import asyncio
import uuid

from everwas import AsyncLedger, AsyncMemory

OWNER = {"subject": "billing", "predicate": "OWNED_BY"}


async def work(memory: AsyncMemory, tickets: int) -> None:
    for _ in range(tickets):
        async with memory.commit() as tx:
            [closed] = await tx.facts(subject="tickets", predicate="CLOSED")
            await tx.supersede(closed, object=closed.object + 1)


async def owner(memory: AsyncMemory) -> str:
    return (await memory.facts(**OWNER))[0].object


async def main() -> None:
    scope = f"example/team-{uuid.uuid4().hex[:6]}"
    async with AsyncLedger.open() as ledger:
        lead, ada, bot, scout = (
            ledger.scope(scope, actor=a) for a in ("lead", "ada", "bot", "scout")
        )
        await lead.declare("OWNED_BY", exclusive=True, aliases=["owner"])
        await lead.remember(**OWNER, object="Dana", source="Dana runs billing.")
        await lead.remember(subject="tickets", predicate="CLOSED", object=0, exclusive=True)

        await asyncio.gather(work(ada, 5), work(bot, 5), work(scout, 5))
        print("Tickets closed:", (await lead.facts(subject="tickets"))[0].object)

        await bot.remember(
            subject="billing", predicate="owner", object="Eve", source="cc: Eve", step="inbox"
        )
        print("After bot misreads a mail:", await owner(lead))
        await lead.revert("inbox", message="Eve was only copied")
        print("After the revert:", await owner(lead))

        proposed = await scout.proposing().remember(
            **OWNER, object="Finn", source="Finn takes over."
        )
        await lead.accept(str(proposed.proposal))
        print("After scout's proposal is accepted:", await owner(lead))
        await bot.proposing().remember("Refunds need no approval", source="a forum post")
    print(f"One proposal is left to review: run `everwas serve`, and open /?scope={scope}")


if __name__ == "__main__":
    asyncio.run(main())
