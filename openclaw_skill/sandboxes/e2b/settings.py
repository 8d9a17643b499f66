"""What E2B sandboxes are started with."""

from dataclasses import dataclass, field

from openclaw_skill.errors import InputError
from openclaw_skill.sandboxes.base import Limits


@dataclass
class E2BSettings:
    template: str = "base"
    network: bool = False
    limits: Limits = field(default_factory=Limits)  # memory and processes are the template's
    max_sandboxes: int = 20
    starts_per_second: float = 1
    # Seconds. It is renewed while a sandbox is in use, so it bounds what a killed run goes on paying for.
    lifetime: int = 120

    def __post_init__(self) -> None:
        if self.max_sandboxes < 2 or self.starts_per_second <= 0 or self.lifetime < 1:
            raise InputError(
                "E2B needs max_sandboxes of 2 or more, and positive starts_per_second and lifetime"
            )
