"""From tasks to proven skills: CSTS proposes, SkillOpt refines and admits, and the test split judges."""

from openclaw_skill.graphs.learn.running import alearn, learn, learn_graph

__all__ = ["alearn", "learn", "learn_graph"]
