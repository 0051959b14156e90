"""The steps of other tools that are not commands already. A script, so that it runs where cdtools is not installed.

python peers.py STEP ARGUMENT...
"""

import sys
import warnings

_TILE_CELLS = 256


def xdem(before: str, after: str, output: str) -> None:
    """Load, fit Nuth and Kääb, apply and save, all at xDEM's defaults."""
    import xdem

    fixed, moving = xdem.DEM(before), xdem.DEM(after)
    if not fixed.georeferenced_grid_equal(moving):
        moving = moving.reproject(fixed)
    xdem.coreg.NuthKaab().fit(fixed, moving, random_state=0).apply(moving).to_file(output)


def morphology(mask: str, output: str) -> None:
    """Open and then close with scikit-image, by a disk of the size that `refine` uses on 0.5 m cells."""
    import rasterio
    from skimage.morphology import closing, disk, opening

    with rasterio.open(mask) as source, rasterio.open(output, "w", **source.profile) as target:
        target.write(closing(opening(source.read(1) == 1, disk(2)), disk(2)).astype("uint8"), 1)


def tinycd(before: str, after: str, output: str) -> None:
    """TinyCD in eager PyTorch on tiles that do not overlap. Its speed does not depend on its weights."""
    import rasterio
    import torch
    from rasterio.windows import Window

    from cdtools.core import networks, recipes
    from cdtools.core.config import IMAGES, Config

    network = networks.build(Config("tinycd", "paper", recipes.EFFICIENTNET, IMAGES), pretrained=False).eval()
    with rasterio.open(before) as first, rasterio.open(after) as second, torch.inference_mode():
        profile = first.profile | {"count": 1, "dtype": "uint8", "photometric": "minisblack"}
        with rasterio.open(output, "w", **profile) as target:
            for row in range(0, first.height - _TILE_CELLS + 1, _TILE_CELLS):
                for col in range(0, first.width - _TILE_CELLS + 1, _TILE_CELLS):
                    window = Window(col, row, _TILE_CELLS, _TILE_CELLS)
                    tiles = (torch.tensor(file.read((1, 2, 3), window=window))[None] / 255 for file in (first, second))
                    changed = network(dict(zip(IMAGES, tiles, strict=True)))["change"][0] > 0
                    target.write(changed.numpy().astype("uint8"), window=window)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[sys.argv[1]](*sys.argv[2:])
