"""Which band of an orthophoto is which, and how bright its white is."""

import re
from dataclasses import dataclass

import numpy as np

from cdtools.errors import InputError, UsageError
from cdtools.messages import warn
from cdtools.survey.source import Source

COLOURS = ("red", "green", "blue", "nir")
_ALIASES = {"r": "red", "g": "green", "b": "blue", "n": "nir", "ir": "nir", "nearinfrared": "nir", "a": "alpha"}
_PRESETS = {
    "rgb": "r,g,b",
    "rgba": "r,g,b,a",
    "rgbn": "r,g,b,n",
    "rgbi": "r,g,b,n",
    "bgr": "b,g,r",
    "bgrn": "b,g,r,n",
    "cir": "n,r,g",
}


@dataclass(frozen=True)
class Bands:
    """The band number of each colour present, in the order of COLOURS, and of the alpha band."""

    colours: dict[str, int]
    alpha: int | None = None


def identify(source: Source, given: str | None) -> Bands:
    """Tell the bands apart by `--bands`, else by their descriptions, else by their content."""
    if source.count < 3:
        return Bands(dict.fromkeys(COLOURS[:3], 1), 2 if source.count == 2 else None)
    names = _parse(given, source) if given else _described(source) or _inferred(source)
    colours = {colour: names.index(colour) + 1 for colour in COLOURS if colour in names}
    if "alpha" in names:
        return Bands(colours, names.index("alpha") + 1)
    spare_last = source.count not in colours.values() and _is_alpha(source)
    return Bands(colours, source.count if spare_last else None)


def white_level(source: Source, bands: Bands) -> float:
    """The value shown as full brightness: one for the whole layer, so that no block is stretched alone."""
    if source.dtype == np.uint8 and source.scales[0] == 1:
        return 255.0
    visible = source.sample[[index - 1 for colour, index in bands.colours.items() if colour != "nir"]]
    visible = visible[:, (visible != source.collar).any(axis=0)]
    return float(np.percentile(visible, 99.9)) or 1.0 if visible.size else 1.0


def _name(text: str | None) -> str:
    word = re.sub(r"[^a-z]", "", (text or "").lower())
    return _ALIASES.get(word, word)


def _parse(given: str, source: Source) -> list[str]:
    names = [_name(word) for word in _PRESETS.get(given.lower(), given).split(",")]
    if not {"red", "green"} <= set(names):
        raise UsageError(
            f"--bands {given} names no red and green. Give one of {', '.join(_PRESETS)}, "
            "or a name for each band, as in blue,green,red,rededge,nir."
        )
    if len(names) > source.count:
        raise InputError(f"--bands names {len(names)} bands, but {source.name} has {source.count}.")
    return names


def _described(source: Source) -> list[str] | None:
    names = [_name(text) for text in source.descriptions]
    return names if {"red", "green"} <= set(names) else None


def _inferred(source: Source) -> list[str]:
    tagged = [colour.name for colour in source.colours[:3]]
    names = tagged if set(tagged) == set(COLOURS[:3]) else list(COLOURS[:3])
    extra = source.count - 3 - (source.count > 3 and _is_alpha(source))
    if extra > 1:
        raise InputError(
            f"{source.name} has {source.count} bands and does not say which is near infrared. "
            "Name them with --bands, as in --bands blue,green,red,rededge,nir."
        )
    if extra == 1:
        return [*names, "nir"]
    return ["nir", "red", "green"] if _is_colour_infrared(source) else names


def _is_alpha(source: Source) -> bool:
    """Whether the last band is all or nothing. GDAL tags any fourth byte band as alpha, NIR too."""
    last = source.sample[-1]
    if not last.size:
        return True
    opaque = last.max()
    return bool(np.mean((last == 0) | (last == opaque)) > (0.9 if opaque in (1, 255, 65535) else 0.999))


def _is_colour_infrared(source: Source) -> bool:
    if re.search(r"(^|[^a-z])(cir|irc)([^a-z]|$)", source.name.lower().rsplit("/", 1)[-1]):
        return True
    first, second, third = source.sample[:3]
    if first.size < 100:
        return False
    # Infrared film shows plants as red and nothing as green; true colour shows some green almost anywhere.
    red = np.mean((first > 1.4 * second) & (third >= 0.95 * second))
    green = np.mean((second > 1.05 * first) & (second > 1.05 * third))
    # In a town, dull roofs and asphalt may show green in it after all, but no true colour has so much magenta.
    if infrared := bool(red > 0.25 or (red > 0.1 and green < 0.002)):
        warn(f"{source.name} looks like colour infrared, and is read so. If it is true colour, pass --bands rgb.")
    return infrared
