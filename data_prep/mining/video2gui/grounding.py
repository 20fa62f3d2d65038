"""Give each action its points and its screenshot."""

from collections.abc import Iterator

from data_prep.mining.annotators.base import BadReply, Refused, Still
from data_prep.mining.annotators.prompts import Prompts
from data_prep.mining.timing import Moment, changed_between, screenshot_time
from data_prep.mining.video2gui.actions import point_names, to_action
from data_prep.mining.video2gui.replies import Grounding, Prediction, UserAction
from data_prep.mining.work import Found, Work
from data_prep.records.schema import Step

PROMPTS = Prompts(__file__)
OFFSET = 0.5  # Seconds.


class Ungrounded(BadReply):
    pass


def ground(work: Work, action: UserAction, platform: str, moment: Moment) -> Found | None:
    names = point_names(action.action_type, action.action_parameters, platform)
    try:
        if names:
            moment, shown, predictions = _locate(work, action, names, moment)
        else:
            shown, predictions = moment.time if work.settings.paper else screenshot_time(work.scan, moment, None), []
    except BadReply as error:
        work.reject(moment.time, error)
        return None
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


def _locate(work: Work, action: UserAction, names: list[str], moment: Moment) -> tuple[Moment, float, list[Prediction]]:
    prompt = PROMPTS(
        "ground", action=action.action_type, instruction=action.grounding_instruction, names=", ".join(names)
    )

    def ask(seconds: float) -> Grounding:
        try:
            return work.ask("ground", [Still(work.frame(seconds)), prompt], Grounding, names=names)
        except Refused:
            raise
        except BadReply as error:  # Another frame may fare better.
            return Grounding(feasible=False, reason=str(error))

    for place, seen in enumerate(_frames(work, moment)):
        if not (reply := ask(seen)).feasible:
            continue
        if work.settings.paper:
            return moment, seen, reply.predictions
        if place:  # The target is on another screen than was thought, so the action is the one that ends that screen.
            later = (change.start for change in work.scan.changes if change.start > seen and not change.hover)
            if (time := next(later, moment.following)) >= moment.following:
                raise Ungrounded(f"ground: {action.grounding_instruction!r} was found only after its action")
            moment = moment._replace(time=time)
        clean = screenshot_time(work.scan, moment, reply.predictions[0].center_point.point())
        if changed_between(work.scan, clean, seen):  # A point holds only for the screen on which it was found.
            again = ask(clean)
            return (moment, clean, again.predictions) if again.feasible else (moment, seen, reply.predictions)
        return moment, clean, reply.predictions
    raise Ungrounded(f"ground: {action.grounding_instruction!r} is feasible in no frame: {reply.reason}")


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
