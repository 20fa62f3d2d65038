"""Short ways to write records, and strategies for random actions."""

from hypothesis import strategies as st

from data_prep.records.actions import DIRECTIONS, PARAMETERS, Action


def screen(id="g", image="a.png", descriptions=("Save",), point=(0.5, 0.5)):
    return {"id": id, "image": image, "elements": [{"description": text, "point": point} for text in descriptions]}


def trajectory(images, id="t", task="Open it", description="Click"):
    action = {"type": "click", "point": [0.25, 0.5]}
    return {
        "id": id,
        "task": task,
        "steps": [{"image": i, "action": action, "description": description} for i in images],
    }


def chat(question, answer, images=(), id="c"):
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    return {"id": id, "images": list(images), "messages": messages}


points = st.tuples(st.floats(0, 1), st.floats(0, 1))


@st.composite
def actions(draw, texts=None):
    type = draw(st.sampled_from(sorted(PARAMETERS)))
    values = {
        "point": points,
        "end": points,
        "paths": st.lists(st.lists(points, max_size=3), min_size=1, max_size=2),
        "direction": st.sampled_from(DIRECTIONS.get(type, ("up",))),
        "amount": st.floats(0, 1e4) | st.just(500),
        "seconds": st.floats(0, 60),
        "text": st.text() if texts is None else texts,
        "keys": st.lists(st.sampled_from(["ctrl", "s", '"', "+", "page down", "back", "home", "enter"]), min_size=1),
        "status": st.sampled_from(["success", "failure"]),
    }
    required, optional = PARAMETERS[type]
    names = sorted(required) + [name for name in sorted(optional - {"box"}) if draw(st.booleans())]
    return Action(type=type, **{name: draw(values[name]) for name in names})
