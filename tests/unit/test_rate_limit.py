"""The allowance of requests that the HTTP server keeps for each caller."""

from everwas.api.http.limits import Allowances


def test_an_allowance_comes_back_with_time_and_few_are_kept():
    now = [0.0]
    allowances = Allowances(2, lambda: now[0])
    assert [allowances.take("a") for _ in range(4)] == [0, 0, 0.5, 0.5]
    now[0] = 0.5
    assert [allowances.take("a") for _ in range(2)] == [0, 0.5]
    now[0] = 99
    assert [allowances.take("a") for _ in range(3)] == [0, 0, 0.5]
    assert not any(map(allowances.take, range(30_000)))
    assert sum(caller in allowances for caller in range(30_000)) == 10_000
    assert not any(map(Allowances(0).take, "aaaa"))
