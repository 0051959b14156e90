"""A default style inside a GeoPackage, so that QGIS opens it coloured by kind."""

import numpy as np

from cdtools.kinds import CHANGES, COLOURS


def add_style(file: str, layer: str) -> None:
    """QGIS looks for the table `layer_styles`, with these columns."""
    from pyogrio import raw

    row = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": layer,
        "f_geometry_column": "geom",
        "styleName": "kinds",
        "styleQML": _style(),
        "styleSLD": "",
        "useAsDefault": True,
        "description": "Changes by kind",
        "owner": "",
        "ui": "",
        "update_time": None,
    }
    columns = [np.array([value], bool if value is True else object) for value in row.values()]
    raw.write(file, None, columns, list(row), layer="layer_styles", driver="GPKG")


def _style() -> str:
    categories, symbols = "", ""
    for kind in CHANGES:
        colour = ",".join(map(str, COLOURS[kind][:3]))
        options = {"color": f"{colour},110", "outline_color": f"{colour},255", "outline_width": "0.5", "style": "solid"}
        listed = "".join(f'<Option type="QString" name="{name}" value="{value}"/>' for name, value in options.items())
        categories += f'<category value="{kind.label}" label="{kind.label}" symbol="{kind.value}" render="true"/>'
        symbols += (
            f'<symbol type="fill" name="{kind.value}" alpha="1">'
            f'<layer class="SimpleFill" enabled="1"><Option type="Map">{listed}</Option></layer></symbol>'
        )
    return (
        '<qgis version="3.22" styleCategories="Symbology"><renderer-v2 type="categorizedSymbol" attr="kind">'
        f"<categories>{categories}</categories><symbols>{symbols}</symbols></renderer-v2>"
        "<layerGeometryType>2</layerGeometryType></qgis>"
    )
