"""The rules that decide what holds, as pure functions of ids, dates and flags."""
