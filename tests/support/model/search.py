"""Make random sequences of steps, and shorten those that fail."""

import random
import tempfile
import traceback
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.support.model.steps import Model, NotNow
from tests.support.model.usb import UsbModel

_PATHS = ["a", "b", "c", "d", "a/b", "a/c", "a/b/c", "d/a"]
_WAYS = ["die", "fail", "power", "revoke"]

# The weight of each step. A seed adds one theme to the everyday steps, since a fault takes several related
# steps in a row, and an even mix of all steps would seldom give those.
_EVERYDAY = {"put": 5, "migrate": 4, "diff": 3, "free": 2, "get": 1, "tag": 1, "rebuild": 1, "verify": 1}
_DELETING = {"delete_path": 2, "delete_version": 2, "delete_holding": 1, "undelete": 2, "purge": 3}
_ROT = {"rot": 6, "repair": 4, "bad_sectors": 4}
_UNPLUGGING = {"unplug": 2, "replug": 6}
_DRAINING = {"drain": 3, "evict": 6}
_RESTORING = {"back_up": 1, "restore": 3, "replug": 6, "rebuild": 3, "put": 8}
_CLOCK = {"set_clock": 4, "retain": 1}
THEMES = {
    "rot": _ROT | {"lose_store": 1},
    "draining": _DRAINING | _ROT,
    "restoring": _RESTORING,
    "deleting": _DELETING | _CLOCK | _UNPLUGGING | {"bad_sectors": 2},
    "tape": _DELETING | _ROT | _UNPLUGGING | {"evict": 4, "lose_store": 1},
    "restoring_and_deleting": _RESTORING | _DELETING,
    "usb": _DELETING | {"take_usb_away": 6, "bring_usb_back": 4, "bad_sectors_on_usb": 1, "purge": 5},
    "everything": _DELETING | _ROT | _UNPLUGGING | _DRAINING | _RESTORING | _CLOCK | {"lose_store": 1},
}


class Step(NamedTuple):
    name: str
    options: dict

    def __str__(self):
        options = ", ".join(f"{key}={value!r}" for key, value in self.options.items())
        return f"model.{self.name}({options})"


def theme_of(seed):
    return list(THEMES)[seed % len(THEMES)]


def run_seed(seed, length, shorten):
    """Return the steps that were taken. If one fails, the error gets a note with the steps as Python code."""
    models = {"tape": partial(Model, has_tape=True), "usb": UsbModel}
    make_model, taken = models.get(theme_of(seed), Model), []
    try:
        _run(_random_steps(seed), make_model, taken, length)
    except Exception as error:
        steps = _shortest(taken, make_model, _place_of(error)) if shorten else taken
        error.add_note("\n".join([f"Seed {seed} fails after these steps:", *map(str, steps)]))
        raise
    return taken


def _run(steps, make_model, taken, length=None):
    with tempfile.TemporaryDirectory() as folder, closing(make_model(Path(folder).resolve())) as model:
        for step in steps:
            taken.append(step)
            try:
                getattr(model, step.name)(**step.options)
            except NotNow:
                taken.pop()
            if len(taken) == length:
                break
        if not taken or taken[-1].name != "recover":
            taken.append(Step("recover", {}))
            model.recover()


def _random_steps(seed):
    rng, weights = random.Random(seed), _EVERYDAY | THEMES[theme_of(seed)]
    while True:
        (name,) = rng.choices(list(weights), list(weights.values()))
        yield Step(name, _random_options(rng, name))


def _random_options(rng, name):
    def change():
        path = rng.choice(_PATHS)
        shared = (f"{path}{how}{rng.choice([*_PATHS, 'b', 'c', 'a/b'])}" for how in "=++<")
        return rng.choice([path, path, path, f"-{path}", *shared])

    label, store = rng.choice(["red", "red", "blue"]), rng.choice(["one", "two"])
    choice, either = rng.randrange(12), rng.choice([False, True])
    crash = {"crash": (rng.choice(_WAYS), rng.randint(1, 40))} if rng.random() < 0.2 else {}
    changes = " ".join(change() for _ in range(rng.randint(1, 4)))
    part = rng.choice(["file"] * 5 + ["header", "index", "pack", "record"])
    return {
        "put": {"label": label, "changes": changes, "snapshot": either, **crash},
        "get": {"choice": choice},
        "diff": {"label": label, "read_back": either},
        "free": {"label": label, "changes": changes},
        "tag": {"choice": choice, **crash},
        "retain": {"choice": choice},
        "delete_path": {"choice": choice, "path": rng.choice(_PATHS), "is_due": either},
        "delete_version": {"choice": choice, "version": rng.randrange(12), "is_due": either},
        "delete_holding": {"choice": choice, "is_due": either},
        "undelete": {"choice": choice},
        "purge": crash,
        "migrate": crash,
        "evict": crash,
        "repair": {"full": (store, choice % 4)} if either else crash,
        "drain": {"name": rng.choice(["one", "one", "two", None])},
        "rebuild": {"without_catalog": either, **crash},
        "restore": {"unplug_two": rng.random() < 0.7},
        "rot": {"name": rng.choice([store, store, "tape"]), "part": part, "choice": choice},
        "bad_sectors": {"name": store, "choice": choice, "without_catalog": either, **crash},
        "bad_sectors_on_usb": {"choice": choice, **crash},
        "lose_store": {"name": store},
        "unplug": {"name": store},
        "set_clock": {"days": rng.choice([-400, -30, 0, 30, 400])},
    }.get(name, {})


def _place_of(error):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return frame.filename, frame.lineno


def _shortest(steps, make_model, place):
    """Leave out one step or crash after the other, for as long as the rest fails in the same place."""

    def simpler(steps):
        for at, step in reversed(list(enumerate(steps))):
            yield steps[:at] + steps[at + 1 :]
            if "crash" in step.options:
                options = {key: value for key, value in step.options.items() if key != "crash"}
                yield [*steps[:at], Step(step.name, options), *steps[at + 1 :]]

    tried, fruitless = 0, 0
    while fruitless < len(candidates := list(simpler(steps))):
        taken = []
        try:
            _run(candidates[tried % len(candidates)], make_model, taken)
        except Exception as error:
            if _place_of(error) == place and len(str(taken)) < len(str(steps)):
                steps, fruitless = taken, 0
                continue
        tried, fruitless = tried + 1, fruitless + 1
    return steps
