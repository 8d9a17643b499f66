"""The state machines: SkillOpt, CSTS, evaluation, and `learn` over them."""
