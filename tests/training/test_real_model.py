"""SmolLM2-135M through both stages. The demonstrations come from a scripted search."""

from openclaw_skill.training import train_csrl, train_sft

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_sft_teaches_the_commands_and_csrl_goes_on_from_there(searched, tmp_path):
    both = {"gradient_checkpointing": False, "trainer_args": {"save_strategy": "no"}}
    sft = train_sft(searched, MODEL, out=tmp_path / "sft", epochs=3, learning_rate=2e-4, **both)
    assert sft.history[-1]["loss"] < sft.history[0]["loss"] / 2

    settings = {"max_steps": 1, "rollouts_per_skill": 3, "temperature": 1.2, "max_reply_tokens": 40}
    (step,) = train_csrl(searched, sft.model, out=tmp_path / "csrl", **settings, **both).history
    assert (step["rollouts"], step["unscored"]) == (24, 0)
    assert 0 < step["reward"] < 1 and step["grad_norm"] > 0
    assert step["tokens/computed"] < step["tokens/in_rows"] / 2
    assert step["sampling/mismatch"] < 1
