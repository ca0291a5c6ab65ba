"""Numbers in groups that only ever merge."""


class Unions:
    def __init__(self) -> None:
        self._above: dict[int, int] = {}

    def leader(self, member: int) -> int:
        """The same for all members of one group."""
        above = self._above
        while (next_up := above.get(member, member)) != member:
            above[member] = above.get(next_up, next_up)
            member = next_up
        return member

    def join(self, a: int, b: int) -> None:
        self._above[self.leader(a)] = self.leader(b)
