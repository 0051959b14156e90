"""What is timed: shell lines that run in a scene's folder and write to `$out`, each beside its peer's steps."""

from dataclasses import dataclass

BATCH_JOBS = 500


@dataclass(frozen=True)
class Step:
    """A step of another tool. It `needs` programs and Python modules, and reads what earlier steps wrote."""

    line: str
    needs: tuple[str, ...]
    after: str | None = None


@dataclass(frozen=True)
class Case:
    """`setup` runs first and is not timed. `jobs` is how many pairs the line goes through."""

    line: str
    peer: tuple[str, ...] = ()
    setup: str = ":"
    jobs: int = 1


_CALC = "gdal_calc.py --quiet --overwrite --co TILED=YES --co COMPRESS=ZSTD --co ZSTD_LEVEL=1"
_MASK = f"{_CALC} --type Byte --hideNoData --NoDataValue 255"
_POLYGONS = "rm -f peer/{0}.gpkg; gdal_polygonize.py -q -mask peer/{0}-sieved.tif peer/{0}-sieved.tif peer/{0}.gpkg"
_REFINED = (
    "peers morphology peer/{0}.tif peer/{0}-closed.tif; "
    "gdal_sieve.py -q -st 40 -nomask peer/{0}-closed.tif peer/{0}-sieved.tif"
)
# NDVI over 0.3 at the date whose surface is the higher, as `ndvi-mask` judges it.
_PLANTS = "where(A > 0, 0.7 * E > 1.3 * D, 0.7 * C > 1.3 * B)"
_BANDS = " ".join(
    f"-{letter} {date}/ortho.tif --{letter}_band {band}"
    for letter, date, band in (("B", "before", 1), ("C", "before", "$nir"), ("D", "after", 1), ("E", "after", "$nir"))
)
STEPS = {
    "xdem": Step("peers xdem before/dsm.tif off.tif peer/aligned.tif", ("xdem",)),
    "difference": Step(
        f"{_CALC} -A before/dsm.tif -B after/dsm.tif --calc B-A --outfile peer/dz.tif", ("gdal_calc.py",)
    ),
    "threshold": Step(f"{_MASK} -A peer/dz.tif --calc 'abs(A) >= 2' --outfile peer/moved.tif", (), "difference"),
    "ndvi": Step(
        f"{_MASK} -A peer/dz.tif {_BANDS} --calc '(abs(A) >= 2) & ~{_PLANTS}' --outfile peer/bare.tif", (), "difference"
    ),
    "refine": Step(_REFINED.format("bare"), ("skimage", "gdal_sieve.py"), "ndvi"),
    "polygons": Step(_POLYGONS.format("bare"), ("gdal_polygonize.py",), "refine"),
    "refine heights": Step(_REFINED.format("moved"), ("skimage", "gdal_sieve.py"), "threshold"),
    "polygons of heights": Step(_POLYGONS.format("moved"), ("gdal_polygonize.py",), "refine heights"),
    "tinycd": Step("own_peers tinycd before/ortho.tif after/ortho.tif peer/tinycd.tif", ("torch", "timm")),
}

_DSMS = "before/dsm.tif off.tif"
_DNDSM = "cdtools dndsm before after -o $out"
_CHAIN = ("xdem", "difference", "threshold", "refine heights", "polygons of heights")
CASES = {
    "detect": Case(f"cdtools detect {_DSMS} -o $out", _CHAIN),
    "detect-python": Case(
        f"python -c 'import sys, cdtools; cdtools.detect(*sys.argv[1:])' {_DSMS} $out",
        _CHAIN,
    ),
    "detect-pipe": Case(
        f"cdtools register {_DSMS} -o $out | cdtools predict | cdtools vectorize | cdtools report", _CHAIN
    ),
    "detect-fused": Case("cdtools detect before after -o $out"),
    "register": Case(f"cdtools register {_DSMS} -o $out", ("xdem",)),
    "classical-pipe": Case(
        f"{_DNDSM} | cdtools ndvi-mask | cdtools refine | cdtools vectorize",
        ("difference", "ndvi", "refine", "polygons"),
    ),
    "dndsm": Case(_DNDSM, ("difference",)),
    "ndvi-mask": Case("cdtools ndvi-mask $out/dndsm.tif", ("ndvi",), _DNDSM),
    "refine": Case("cdtools refine $out/candidates.tif", ("refine",), f"{_DNDSM} | cdtools ndvi-mask"),
    "vectorize": Case(
        "cdtools vectorize $out/refined.tif", ("polygons",), f"{_DNDSM} | cdtools ndvi-mask | cdtools refine"
    ),
    "predict-heights": Case("cdtools predict before/dsm.tif after/dsm.tif -o $out"),
    "predict-images": Case("cdtools predict before/ortho.tif after/ortho.tif -o $out", ("tinycd",)),
    "report": Case("cdtools report $out/changes.gpkg --overwrite", setup=f"cdtools detect {_DSMS} -o $out"),
    "batch": Case(
        "for job in $out/in/*; do printf '%s\\t%s\\n' $job/before.tif $job/off.tif; done | cdtools detect -o $out",
        setup=f"for job in $(seq {BATCH_JOBS}); do mkdir -p $out/in/$job; "
        "ln before/dsm.tif $out/in/$job/before.tif; ln off.tif $out/in/$job; done",
        jobs=BATCH_JOBS,
    ),
}
