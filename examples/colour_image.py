"""A colour picture with four pixels in five missing, filled with default arguments.

    python examples/colour_image.py [PHOTO] [-o FIGURE]

Without a photograph it draws a landscape. It needs matplotlib.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.ndimage import gaussian_filter

import spectrank as sr


def landscape(rng, height=144, width=192):
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 4 / 3 : width * 1j]
    picture = np.array([0.2, 0.35, 0.75]) + y[..., None] * np.array([1.3, 0.5, -0.7])
    picture += 2 * gaussian_filter(rng.standard_normal((height, width, 1)), (2, 12, 0))
    picture[np.hypot(x - 0.9, y - 0.36) < 0.1] = 1, 0.93, 0.65
    for level, colour in (
        (0.5, (0.5, 0.36, 0.5)),
        (0.66, (0.25, 0.28, 0.4)),
        (0.83, (0.1, 0.2, 0.2)),
    ):
        ridge = level + 0.35 * gaussian_filter(rng.standard_normal(width), 9)
        picture[y > ridge] = colour
    return gaussian_filter(picture, (0.7, 0.7, 0)).clip(0, 1)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("photo", nargs="?", help="a colour PNG or JPEG")
parser.add_argument("-o", "--output", default="colour-image.png")
arguments = parser.parse_args()

rng = np.random.default_rng(0)
picture = imread(arguments.photo)[..., :3] if arguments.photo else landscape(rng)
picture = picture / 255 if picture.dtype == np.uint8 else picture
lost = rng.random(picture.shape[:2]) < 0.8
damaged = np.where(lost[..., None], np.nan, picture)

imputer = sr.TensorImputer(bounds=(0, 1))
filled = imputer.fit_transform(damaged)
low, high = imputer.transform_interval(damaged, level=0.9)

error = np.linalg.norm((filled - picture)[lost]) / np.linalg.norm(picture[lost])
covered = ((low <= picture) & (picture <= high))[lost].mean()
print(f"relative error {error:.3f}; the 90% intervals hold {covered:.0%} of the lost values")

figure = Figure(figsize=(9, 2.6), layout="constrained")
panels = {"observed": np.nan_to_num(damaged, nan=1), "filled": filled, "original": picture}
for axes, (title, panel) in zip(figure.subplots(1, 3), panels.items(), strict=True):
    axes.imshow(panel)
    axes.set_title(title)
    axes.set_axis_off()
figure.savefig(arguments.output, dpi=100, bbox_inches="tight")
