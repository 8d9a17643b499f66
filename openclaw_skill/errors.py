"""What can go wrong, sorted by what a run does about it."""


class OpenClawSkillError(Exception):
    """Base of every error that this package raises on purpose. Its text is one line for the user."""


class InputError(OpenClawSkillError, ValueError):
    """A file, option or argument that the user has to change."""


class FatalError(OpenClawSkillError):
    """Trying again cannot help (bad credentials, an unknown model, a full disk), so the run stops."""


class BudgetExhausted(OpenClawSkillError):
    """The next piece of work does not fit in what is left of a budget.

    Args:
        resource: "rollouts", "tokens", "money" or "time"; or "interrupted", since Ctrl-C ends them all.
    """

    def __init__(self, resource: str) -> None:
        super().__init__(resource)
        self.resource = resource

    def __str__(self) -> str:
        is_interrupt = self.resource == "interrupted"
        return "the run was interrupted" if is_interrupt else f"the budget of {self.resource} is spent"


class Unscorable(OpenClawSkillError):
    """Something other than the agent failed. The result is missing data, never a score of zero."""


class ModelError(Unscorable):
    """A model call still failed after its retries."""


class ContextOverflow(ModelError):
    """The prompt does not fit in the model's context window."""


class UnreadableReply(ModelError):
    """A structured reply did not match its schema, twice."""


class SandboxError(Unscorable):
    """The sandbox died or could not be started."""


class VerifierError(Unscorable):
    """The verifier raised, or returned something that is not a score."""
