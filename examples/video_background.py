"""A simulated video, split into its background and what moves, with default arguments.

    python examples/video_background.py [-o FIGURE]

It needs matplotlib.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

import spectrank as sr


def street(rng, height=48, width=64, frames=100, noise=0.01):
    """(a video of shape (height, width, frames), its background, whose light slowly changes)."""
    y, x, time = np.ogrid[0 : 1 : height * 1j, 0 : 1 : width * 1j, 0 : 1 : frames * 1j]
    texture = gaussian_filter(rng.standard_normal((height, width, 1)), (1, 1, 0))
    houses = y > 0.2 + 0.3 * rng.random(8)[(7.99 * x).astype(int)]
    scene = np.where(y > 0.7, 0.3, np.where(houses, 0.5 + 0.3 * texture, 0.8))
    background = scene * (1 - 0.2 * time)
    walker = (np.abs(x - time) < 0.04) & (np.abs(y - 0.72) < 0.14)
    ball = np.hypot(x - 1 + time, 0.75 * (y - 0.9 + 0.6 * np.abs(np.sin(8 * time)))) < 0.05
    video = np.where(walker, 0.95, np.where(ball, 0.05, background))
    return video + noise * rng.standard_normal(video.shape), background


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", default="video-background.png")
    arguments = parser.parse_args()

    video, truth = street(np.random.default_rng(0))
    model = sr.RobustPCA().fit(video)
    background = model.low_rank_.to_dense().reshape(video.shape)
    foreground = model.sparse_.toarray().reshape(video.shape)

    error = np.linalg.norm(background - truth) / np.linalg.norm(truth)
    print(f"{model.model_}; the background's relative error is {error:.4f}")

    figure = Figure(figsize=(7.5, 2.1), layout="constrained")
    panels = {"a frame": video, "background": background, "foreground": np.abs(foreground)}
    for axes, (title, panel) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(panel[..., 30], cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(arguments.output, dpi=100, bbox_inches="tight")
