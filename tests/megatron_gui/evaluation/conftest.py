import pytest

from data_prep.samples.dialects import DIALECTS
from data_prep.samples.resize import QWEN_RULE
from megatron_gui.evaluation.policy import Policy


class Scripted:
    """Gives these replies in turn, and keeps the prompts."""

    def __init__(self, replies):
        self.replies, self.prompts = iter(replies), []

    def complete(self, prompts):
        for prompt in prompts:
            self.prompts.append(prompt)
            yield next(self.replies)


@pytest.fixture
def scripted():
    def policy(replies, dialect="video2gui", rule=QWEN_RULE):
        return Policy(Scripted(replies), DIALECTS[dialect], DIALECTS[dialect].history, rule)

    return policy
