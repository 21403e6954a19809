"""The state file: a line of JSON, the record's arrays, and a checksum. Nothing in it is run.

docs/daily.md gives the format.
"""

import json
import math
import os
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray
from expert_env.atomic_io import replace_atomically
from expert_env.core.registry import make_agent
from expert_env.forecasts.config import AUTO, Config
from expert_env.forecasts.engine.sheet import Sheet
from expert_env.forecasts.inputs.keywords import Earlier
from expert_env.forecasts.state import version_1
from expert_env.forecasts.state.live_record import Record
from expert_env.forecasts.state.register import Register

FORMAT, VERSION = "expert-env combiner", 2
StatePath = str | os.PathLike[str]
_OWN = ("agent", "loss", "gradient")


class _Mismatch(ValueError):
    """The file is sound, but does not go with what the caller gave."""


@dataclass
class Saved:
    config: Config
    earlier: Earlier
    record: Record | None


def stamp(path: StatePath) -> bytes | None:
    """The end of the file, which holds its checksum and so tells whether it has changed."""
    if not os.path.exists(path):
        return None
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - 64, 0))
        return file.read()


def would_lose(path: StatePath, record: Record | None) -> bool:
    """Whether the file is a state, with predictions that are not among the record's."""
    if not os.path.isfile(path):
        return False
    content = np.fromfile(path, np.uint8)
    try:
        header, start = _header(path, content)
        found = header["rows"] if header["version"] == 1 else _arrays(header["arrays"], content[start:-4])
        theirs = np.array(found["predictions"], np.float64)
    except KeyError, TypeError, ValueError:
        return False
    return not np.isin(theirs[~np.isnan(theirs)], record.rows.predictions if record else []).all()


def write(path: StatePath, saved: Saved) -> None:
    settings = saved.config.record()
    if parameters := settings["agent"].get("parameters"):  # JSON has no infinity.
        spelled = {key: "inf" if each == math.inf else each for key, each in parameters.items()}
        settings["agent"] = settings["agent"] | {"parameters": spelled}
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, "settings": settings, "columns": asdict(saved.earlier)}
    header["rows"] = saved.record and _about_rows(saved.record, arrays, _has_own(settings))
    arrays = {name: np.ascontiguousarray(each, each.dtype.newbyteorder("<")) for name, each in arrays.items()}
    header["arrays"] = [[name, each.dtype.str, each.shape] for name, each in arrays.items()]
    line = json.dumps(header, allow_nan=False)
    checksum = 0
    with replace_atomically(path) as scratch, scratch.open("wb") as file:
        for part in [f"{line}{' ' * (-(len(line) + 1) % 8)}\n".encode(), *arrays.values()]:
            file.write(part)
            checksum = zlib.crc32(part, checksum)
        file.write(checksum.to_bytes(4, "little"))


def read(path: StatePath, own: dict[str, Any]) -> tuple[Saved, bytes]:
    """The state and its stamp. `own` has the caller's agent, loss and gradient, or None for each."""
    content = np.fromfile(path, np.uint8)
    header, start = _header(path, content)
    try:
        if header["version"] == 1:
            config = _config(path, version_1.settings(header["settings"]), own)
            earlier, record, replayed = version_1.rows(header["rows"], config)
            expected = record and record.rows.predictions
        else:
            if zlib.crc32(content[:-4].data) != int.from_bytes(content[-4:].tobytes(), "little"):
                raise ValueError("it was changed or cut short, so its checksum is wrong")
            config, earlier = _config(path, header["settings"], own), Earlier(**header["columns"])
            arrays = _arrays(header["arrays"], content[start:-4])
            record, replayed = _record(header["rows"], arrays, config) if header["rows"] else (None, None)
            expected = arrays.get("replayed")
    except _Mismatch as error:
        raise ValueError(str(error)) from None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, IndexError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise ValueError(f"{path} is damaged: {cause}") from None
    if replayed is not None and _has_own(header["settings"]):
        _verify(path, replayed, expected)
    return Saved(record.config if record else config, earlier, record), content[-64:].tobytes()


def _header(path: StatePath, content: Any) -> tuple[dict[str, Any], int]:
    """The JSON at the start, which in version 1 is the whole file, and where it ends."""
    with Path(path).open("rb") as file:
        line = file.readline()
    try:
        header = json.loads(line if line.rstrip().endswith(b"}") else content.tobytes())
    except ValueError, RecursionError:
        raise ValueError(f"{path} is not a saved Combiner, or is damaged or cut short") from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved Combiner")
    if header.get("version") not in (1, VERSION):
        raise ValueError(
            f"{path} has format version {header.get('version')!r}, and this expert-env reads 1 and {VERSION}"
        )
    return header, len(line)


def _has_own(settings: dict[str, Any]) -> bool:
    return any(_is_own(settings[key]) for key in _OWN)


def _is_own(stored: Any) -> bool:
    return isinstance(stored, dict) and "own" in stored


def _config(path: StatePath, settings: dict[str, Any], own: dict[str, Any]) -> Config:
    arguments = {key: settings[key] for key in Config.KEYS}
    for key, given in own.items():
        if _is_own(settings[key]):
            if given is None:
                raise _Mismatch(
                    f"{path} was made with your own {key}, {settings[key]['own']!r}; pass the {key} again"
                )
            arguments[key] = given
    arguments["has_quantiles"] = settings["loss"] == "pinball"
    if settings["agent"].get("name") == AUTO:
        arguments["agent"] = AUTO
    elif not _is_own(settings["agent"]):
        parameters = settings["agent"]["parameters"].items()
        arguments["agent"] = make_agent(
            settings["agent"]["name"],
            **{key: math.inf if each == "inf" else each for key, each in parameters},
        )
    config = Config(**arguments)
    for key, given in own.items():
        if given is not None and Config(**arguments | {key: given}).record()[key] != config.record()[key]:
            raise _Mismatch(f"{path} was made with another {key}: {config.describe(key)}")
    return config


def _verify(path: StatePath, replayed: Sheet, expected: Any) -> None:
    """The code that was passed again must predict what the first did."""
    forecasts, now = replayed.forecasts, replayed.predictions
    slack = 1e-6 * (np.fmax.reduce(forecasts, -1) - np.fmin.reduce(forecasts, -1)) + 1e-14 * abs(now)
    for row in np.nonzero(abs(now - expected) > slack)[0][:1]:
        raise ValueError(
            f"{path} was made with another agent or loss: row {row} (counting from 0) was predicted as "
            f"{expected[row]}, and now as {now[row]}"
        )


def _about_rows(record: Record, arrays: dict[str, Any], has_own: bool) -> dict[str, Any]:
    """The part of the header that describes the rows. Their numbers go into `arrays`."""
    register, rows = record.register, record.rows
    arrays |= {name: each for name, each in vars(rows).items() if len(each) and name != "memo"}
    if has_own:
        arrays["replayed"] = _restored(record.config, record.names, record.learners.n_apart, arrays)[
            1
        ].predictions
    index = record.register.row_labels(record.n_rows) if register.index else None
    levels = [] if index is None else [index.get_level_values(level) for level in range(index.nlevels)]
    return {
        "experts": record.names and [_scalar(name) for name in record.names],
        "levels": record.config.loss.quantiles,
        "n_apart": record.learners.n_apart,
        "kind": register.kind,
        "roles": register.names,
        "series": list(register.series),
        "keys": [_packed(pd.Index(cells), arrays) for _, cells in register.shown().items()],
        "index": [_packed(level, arrays) for level in levels],
    }


def _record(about: dict[str, Any], arrays: dict[str, Any], config: Config) -> tuple[Record, Sheet]:
    config = config.for_rows(arrays["forecasts"].shape[1:], tuple(about.get("levels", ())))
    if arrays["forecasts"].shape[1:-1] != (config.loss.n_levels,) * config.loss.is_vector:
        raise ValueError("its tables do not fit together")
    record, replayed = _restored(config, about["experts"], about["n_apart"], arrays)
    keys, levels = ([_unpacked(each, arrays) for each in about[part]] for part in ("keys", "index"))
    record.register = Register(
        about["kind"],
        about["roles"],
        {tuple(name): number for number, name in enumerate(about["series"])},
        [pd.DataFrame({key.name: key for key in keys})],
        [pd.MultiIndex.from_arrays(levels)] if len(levels) > 1 else levels,
    )
    return record, replayed


def _restored(config: Config, names: Any, n_apart: int, arrays: dict[str, Any]) -> tuple[Record, Sheet]:
    forecasts: FloatArray = arrays["forecasts"]
    record = Record(config, forecasts.shape[1:], names, n_apart)
    columns: dict[str, Any] = {name: arrays.get(name, unused) for name, unused in vars(record.room).items()}
    columns["memo"] = np.empty((len(forecasts), record.room.memo.shape[1]))
    rows = Sheet(**columns)
    # Compiled code trusts these shapes.
    if any(
        each.dtype != like.dtype or each.shape not in (like.shape, (len(forecasts), *like.shape[1:]))
        for each, like in zip(vars(rows).values(), vars(record.room).values(), strict=True)
    ) or not len(rows.outcomes) == len(rows.predictions) == len(rows.weights) == len(forecasts):
        raise ValueError("its tables do not fit together")
    return record, record.restore(rows)


def _arrays(listed: list[Any], content: Any) -> dict[str, Any]:
    arrays, start = {}, 0
    for name, dtype, shape in listed:
        stop = start + 8 * math.prod(shape)
        arrays[name], start = (
            content[start:stop].view({"<f8": "<f8", "<i8": "<i8"}[dtype]).reshape(shape),
            stop,
        )
    return arrays


def _scalar(name: Any) -> Any:
    name = name.item() if isinstance(name, np.generic) else name
    is_plain = name is None or isinstance(name, int) or (isinstance(name, float) and math.isfinite(name))
    return name if is_plain else str(name)


def _packed(labels: pd.Index, arrays: dict[str, Any]) -> dict[str, Any]:
    about = {"name": _scalar(labels.name), "array": f"labels {len(arrays)}"}
    if isinstance(labels, pd.DatetimeIndex):
        values, about = labels.asi8, about | {"unit": labels.unit, "zone": labels.tz and str(labels.tz)}
    elif isinstance(labels, pd.PeriodIndex):
        values, about = labels.asi8, about | {"frequency": labels.freqstr}
    elif labels.dtype in (np.int64, np.float64):
        values = labels.to_numpy()
    else:
        values, texts = pd.factorize(labels)
        about["values"] = [_scalar(text) for text in texts]
    arrays[about["array"]] = values
    return about


def _unpacked(about: dict[str, Any], arrays: dict[str, Any]) -> pd.Index:
    values, name = arrays[about["array"]], about["name"]
    if "frequency" in about:
        return pd.PeriodIndex.from_ordinals(values, freq=about["frequency"], name=name)
    if "unit" in about:
        return version_1.in_zone(
            pd.DatetimeIndex(values.view(f"M8[{about['unit']}]"), name=name), about["zone"]
        )
    if "values" in about:
        values_or_none = about["values"] + [None] * bool((values < 0).any())
        return pd.Index(values_or_none, name=name).take(values)
    return pd.Index(values, name=name)
