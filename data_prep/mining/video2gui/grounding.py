"""Give each action its points and its screenshot."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from data_prep.mining.annotators.base import BadReply, Part, Still
from data_prep.mining.annotators.prompts import Prompts
from data_prep.mining.timing import Moment, changed_between, screenshot_time
from data_prep.mining.video2gui.actions import point_names, to_action
from data_prep.mining.video2gui.replies import Grounding, Prediction, UserAction
from data_prep.mining.work import Found, Work
from data_prep.records.geometry import Point
from data_prep.records.schema import Step

PROMPTS = Prompts(__file__)
OFFSET = 0.5  # Seconds.


class Located(NamedTuple):
    moment: Moment
    seen: float  # The time of the frame on which the points were found.
    predictions: list[Prediction]


@dataclass(frozen=True)
class Target:
    work: Work
    action: UserAction
    platform: str

    @property
    def names(self) -> list[str]:
        return point_names(self.action.action_type, self.action.action_parameters, self.platform)

    def locate(self, moment: Moment) -> Located | BadReply | None:
        """The first of the frames around the moment on which the action is feasible. None if it needs no point."""
        if not self.names:
            return None
        failure = BadReply()
        for place, seen in enumerate(_frames(self.work, moment)):
            if isinstance(reply := self._ask(seen), BadReply):
                failure = reply
                continue
            if place and not self.work.settings.paper:
                # The target is on another screen than was thought, so the action is the one that ends that screen.
                later = (c.start for c in self.work.scan.changes if c.start > seen and not c.hover)
                if (time := next(later, moment.following)) >= moment.following:
                    return BadReply("it was found only after its action")
                moment = moment._replace(time=time)
            return Located(moment, seen, reply)
        return failure

    def step(self, moment: Moment, located: Located | BadReply | None) -> Found | None:
        """`moment` may be better than the one at which the target was first looked for."""
        work, action = self.work, self.action
        if isinstance(located, BadReply) and isinstance(located := self.locate(moment), BadReply):
            problem = f"ground: {action.grounding_instruction!r} is feasible in no frame: {located}"
            work.reject(moment.time, type(located)(problem))
            return None
        if work.settings.paper:
            moment, shown, predictions = located or (moment, moment.time, [])
        elif located:
            moment, shown, predictions = self._before_the_approach(moment, located)
        else:
            shown, predictions = screenshot_time(work.scan, moment, None), []
        points = {prediction.point_name: prediction.center_point.point() for prediction in predictions}
        box = predictions[0].bounding_box.box() if predictions else None
        step = Step(
            image=work.screenshot(shown),
            action=to_action(action.action_type, action.action_parameters, points, box),
            time=round(moment.time, 3),
            description=action.grounding_instruction.strip() or None,
            thought=action.action_reason.strip() or None,
        )
        notes = action.model_dump(include={"action_type", "core_change", "core_change_reason"})
        return Found(step, {"screenshot_time": round(shown, 3), **notes})

    def _before_the_approach(self, moment: Moment, located: Located) -> Located:
        clean = screenshot_time(self.work.scan, moment, first_point(located))
        if not changed_between(self.work.scan, clean, located.seen, first_point(located)):
            return Located(moment, clean, located.predictions)
        again = self._ask(clean)  # A point holds only for the screen on which it was found.
        return located if isinstance(again, BadReply) else Located(moment, clean, again)

    def _ask(self, seconds: float) -> list[Prediction] | BadReply:
        about = {"action": self.action.action_type, "instruction": self.action.grounding_instruction}
        parts: list[Part] = [Still(self.work.frame(seconds)), PROMPTS("ground", **about, names=", ".join(self.names))]
        try:
            reply = self.work.ask("ground", parts, Grounding, names=self.names)
        except BadReply as error:  # Another frame may fare better.
            return error.with_traceback(None)  # Which would keep the frame in memory.
        return reply.predictions if reply.feasible else BadReply(reply.reason or "no reason given")


def first_point(located: Located | BadReply | None) -> Point | None:
    return located.predictions[0].center_point.point() if isinstance(located, Located) else None


def _frames(work: Work, moment: Moment) -> Iterator[float]:
    around = [min(max(moment.time + shift, 0), work.video.duration) for shift in (-OFFSET, 0, OFFSET)]
    if work.settings.paper:
        yield from around
        return
    # The snapped time is that of the first frame with the result, so the frame before it stands in for it, and leads.
    tried: list[float] = []
    for seconds in (work.scan.frame_before(moment.time), around[0], around[2]):
        in_turn = not tried or moment.previous <= seconds < moment.following
        if in_turn and not any(work.scan.same_screen(seconds, earlier) for earlier in tried):
            tried.append(seconds)
            yield seconds
