"""The page's list of skills: each against what the user had, with the tasks that got it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from openclaw_skill.graphs.verdict import left_out
from openclaw_skill.review.report.tasks import TaskLine
from openclaw_skill.rollouts import Rollout, RunStore
from openclaw_skill.skills import Skill

_CHANGES = ("new", "changed", "removed", "unchanged")


@dataclass
class SkillCard:
    name: str
    old: Skill | None
    new: Skill | None
    lines: list[TaskLine] = field(default_factory=list)

    @property
    def skill(self) -> Skill:
        skill = self.new or self.old
        assert skill
        return skill

    @property
    def change(self) -> str:
        if not (self.old and self.new):
            return "new" if self.new else "removed"
        return "unchanged" if self.old.content == self.new.content else "changed"


class SkillShelf:
    """With `is_measured`, the lines are a result's. Otherwise their skills may be any candidates."""

    def __init__(
        self,
        store: RunStore,
        before: Iterable[str],
        after: Iterable[str],
        lines: Sequence[TaskLine],
        *,
        is_measured: bool,
    ) -> None:
        self._store, self._is_measured = store, is_measured
        old, new = ({one.name: one for one in map(store.skill, side)} for side in (before, after))
        if is_measured:  # an agent's own skills show only in its rollouts
            had, has = ({s.name: s for one in lines for s in self._got(one.rollouts[n])} for n in (0, -1))
            own = {name: skill for name, skill in has.items() if name not in new} | had
            old, new = own | old, {name: s for name, s in own.items() if name not in old} | new
        cards = (SkillCard(name, old.get(name), new.get(name)) for name in new | old)
        self.cards = {card.name: card for card in cards}
        self._by_body = {card.skill.body: card for card in self.cards.values()}
        for line in lines:
            for name in self.names_on(line):
                self.cards[name].lines.append(line)

    def names_on(self, line: TaskLine) -> list[str]:
        """The cards that list this line."""
        got = (card.name for rollout in line.rollouts for _, card in self.of(rollout) if card)
        return [line.audited] if line.audited else list(dict.fromkeys(got))

    def of(self, rollout: Rollout) -> list[tuple[str, SkillCard | None]]:
        """The name of each skill that it got, with its card if the page has one."""
        if self._is_measured:
            return [(skill.name, self.cards.get(skill.name)) for skill in self._got(rollout)]
        return [(skill.name, self._by_body.get(skill.body)) for skill in self._got(rollout)]

    def in_order(self, first: Iterable[str]) -> list[SkillCard]:
        """The named ones, and then what changed before what did not, the most used first."""
        cards = sorted(self.cards.values(), key=lambda card: (_CHANGES.index(card.change), -len(card.lines)))
        named = filter(self.cards.__contains__, first)
        return [self.cards[name] for name in dict.fromkeys([*named, *(card.name for card in cards)])]

    def _got(self, rollout: Rollout) -> list[Skill]:
        skills = map(self._store.skill, rollout.skills)
        return [skill for skill in skills if not (skill.manual_only and skill == left_out(skill.name))]
