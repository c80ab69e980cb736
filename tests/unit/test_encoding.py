"""The lines that a commit's hash covers, and the checks on a line that comes from elsewhere."""

import hashlib

from helpers import day

from everwas.ledger.base.times import FOREVER
from everwas.ledger.format.encoding import CommitHash
from everwas.ledger.format.records import CommitRecord, EventRecord, WriteRecord


def test_the_hashed_bytes_are_those_that_the_format_page_defines():
    chain = CommitHash(CommitRecord(1, day(0), 'Zoë "z"\n', 1, step="s"))
    chain.add(WriteRecord(1, 1, "remember", day(0), "5", "f", "c", "a", exclusive=True))
    chain.add(EventRecord(1, 1, "asserted", "remember", "5", "f", [(day(0), FOREVER)], 1))
    at = "2020-01-01T00:00:00.000000Z"
    lines = [
        f'"actor":"Zoë \\"z\\"\\n","format":1,"record":"commit",'
        f'"recorded_at":"{at}","seq":1,"step":"s"',
        '"actor":"a","claim":"c","exclusive":true,"fact":"f","n":1,"op":"remember",'
        f'"record":"write","said_at":"{at}","seq":1,"slot":"5"',
        '"cause":"remember","fact":"f","kind":"asserted","n":1,"record":"event","seq":1,"slot":"5",'
        f'"spans":[["{at}","infinity"]],"write":1',
    ]
    assert chain.hex() == hashlib.sha256("".join(f"{{{x}}}\n" for x in lines).encode()).hexdigest()
