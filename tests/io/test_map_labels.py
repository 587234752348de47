"""Labels that were drawn in a GIS."""

import numpy as np
import pytest
import rasterio
import shapely
from files import objects, put, put_tiff, speckle
from pyogrio.raw import write
from rasterio.control import GroundControlPoint
from rasterio.warp import transform

from sar_nb.core.errors import InputError
from sar_nb.estimate.loading import load
from sar_nb.io.georeference import georeference_of
from sar_nb.io.pixel_files import open_pixels

UTM = "EPSG:32633"
BOX = (10, 15, 30, 25)


def grid(number):
    return rasterio.Affine(10, 0, 500_000 + 2000 * number, 0, -10, 6_000_000)


def scene(root, name, number, seed=0, **place):
    put_tiff(root, f"train/{name}.tif", speckle(number + seed), **(place or {"crs": UTM, "transform": grid(number)}))


def drawn(number, crs=UTM):
    on_map = shapely.affinity.affine_transform(shapely.box(*BOX), grid(number).to_shapely())
    return shapely.transform(on_map, lambda points: np.column_stack(transform(UTM, crs, *points.T)))


def put_map(path, shapes, crs=UTM, **columns):
    values = [np.array(column, object) for column in columns.values()]
    write(path, shapely.to_wkb(np.array(shapes, object)), values, list(columns), crs=crs, geometry_type="Unknown")


def boxes(data):
    return {name: [(kind, *np.round(box, 1)) for kind, box in found] for name, found in objects(data).items()}


@pytest.mark.parametrize("suffix", ["geojson", "gpkg", "shp"])
@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3035"])
def test_one_file_labels_many_scenes_from_any_crs(tmp_path, suffix, crs):
    for number, name in enumerate("abc"):
        scene(tmp_path, name, number)
    put_map(tmp_path / f"ships.{suffix}", [drawn(0, crs), drawn(1, crs)], crs, Class=["ship", "货船"], note=["x", "y"])
    data = load(tmp_path)
    assert boxes(data) == {"a.tif": [("ship", *BOX)], "b.tif": [("货船", *BOX)]}
    assert [each.name for each in data.unlabelled] == ["train/c.tif"]


def test_a_scenes_own_file_labels_it_alone_and_may_be_empty(tmp_path):
    for seed, name in enumerate("ab"):
        scene(tmp_path, name, 0, seed)
    put_map(tmp_path / "train/a.geojson", [drawn(0)])
    put(tmp_path, "train/b.geojson", {"type": "FeatureCollection", "features": []})
    assert boxes(load(tmp_path)) == {"a.tif": [("object", *BOX)], "b.tif": []}


def test_two_days_of_one_place_need_the_image_named(tmp_path):
    for seed, name in enumerate(("monday", "friday")):
        scene(tmp_path, name, 0, seed)
    put_map(tmp_path / "ships.geojson", [drawn(0)])
    with pytest.raises(InputError, match="same ground.*`image`"):
        load(tmp_path)
    put_map(tmp_path / "ships.geojson", [drawn(0)], image=["friday.tif"])
    assert boxes(load(tmp_path)) == {"friday.tif": [("object", *BOX)]}


def test_ground_control_points_across_the_date_line(tmp_path):
    def place(x, y):
        return (179.98 + x / 1000 + 180) % 360 - 180, 60 - y / 1000

    gcps = [GroundControlPoint(y, x, *place(x, y)) for x in (0, 30, 60) for y in (0, 40)]
    scene(tmp_path, "a", 0, crs="EPSG:4326", gcps=gcps)
    put_map(tmp_path / "ships.gpkg", [shapely.box(*place(30, 25), *place(50, 15))], "EPSG:4326")
    assert boxes(load(tmp_path)) == {"a.tif": [("object", 30, 15, 50, 25)]}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: put_map(path, [drawn(0).centroid]), "Point.*polygon"),
        (lambda path: put_map(path, [drawn(5)]), "none of its polygons"),
        (lambda path: put_map(path, [drawn(0)], "EPSG:4326"), "not longitude and latitude"),
        (lambda path: put_map(path, [drawn(0)], flag=["DK"], hull=["steel"]), "flag, hull"),
        (lambda path: put_map(path, [drawn(0)] * 2, label=["ship", None]), "feature 2"),
        (lambda path: path.write_text("<OGRVRTDataSource/>"), "not a .gpkg"),
        (lambda path: path.write_bytes(b"SQLite format 3\0cut"), "damaged"),
    ],
)
def test_what_cannot_be_placed_is_named(tmp_path, make, cause):
    scene(tmp_path, "a", 0)
    make(tmp_path / "ships.gpkg")
    with pytest.raises(InputError, match=f"ships.gpkg.*{cause}"):
        load(tmp_path)


def test_an_image_off_the_map_is_named(tmp_path):
    put(tmp_path, "a.png")
    put_map(tmp_path / "a.geojson", [drawn(0)])
    with pytest.raises(InputError, match="a.png has no georeferencing"):
        load(tmp_path)


@pytest.mark.parametrize("value", ["n/a", None])
def test_a_damaged_polygon_is_not_taken_for_an_empty_sea(tmp_path, value):
    scene(tmp_path, "a", 0)
    geometry = {"type": "Polygon", "coordinates": [[[15, 54], [value, 54], [15.1, 54.1], [15, 54]]]}
    put(tmp_path, "train/a.geojson", {"type": "Feature", "properties": {}, "geometry": geometry})
    with pytest.raises(InputError, match="a.geojson"):
        load(tmp_path)


def test_a_pixels_corner_is_where_the_geotransform_puts_it(tmp_path):
    scene(tmp_path, "a", 0, crs="EPSG:4326", transform=rasterio.Affine(0.01, 0, 8, 0, -0.01, 54))
    on_map = georeference_of(open_pixels(tmp_path / "train/a.tif"))
    assert np.allclose(on_map.lonlat(np.array([(0, 0), (10, 20)])), [(8, 54), (8.1, 53.8)], rtol=0, atol=1e-6)
