"""A simulated film of a beating heart, from an eighth of its k-space lines, with default weights.

    python examples/cardiac_scan.py [-o FIGURE]

It needs matplotlib.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

import spectrank as sr


def beating_heart(side, frames):
    """A complex film of shape (side, side, frames): two chambers beat while a dye washes in."""
    y, x, time = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j, 0 : 1 : 1 / frames]
    beat, dye = np.cos(4 * np.pi * time), 0.6 + 0.4 * np.tanh(3 * time)

    def ellipse(down, across, height, width):
        distance = np.hypot((y - down) / height, (x - across) / width)
        return (1 - np.tanh((distance - 1) * height * side / 2)) / 2

    film = 0.4 * dye * ellipse(0, 0, 0.75, 0.92) + 0.3 * ellipse(0.55, 0, 0.1, 0.1)
    film = film - 0.3 * dye * (ellipse(0.05, -0.58, 0.45, 0.22) + ellipse(0.05, 0.62, 0.42, 0.18))
    film = film - 0.15 * ellipse(-0.1, 0.1, 0.29 + 0.02 * beat, 0.27 + 0.02 * beat)
    film = film + 0.8 * ellipse(-0.1, 0.1, 0.17 + 0.05 * beat, 0.16 + 0.05 * beat)
    film = film + 0.5 * ellipse(-0.25, -0.22 + 0.02 * beat, 0.17 + 0.03 * beat, 0.08)
    return film * np.exp(1j * (x + y**2))


def scan(film, coils, rng, speedup=8, noise=0.005):
    """(a mask whose lines differ by frame, the coils' maps, the noisy samples)."""
    side, _, frames = film.shape
    odds = 1 / (1 + (np.fft.fftfreq(side) * side / 2) ** 2) ** 0.6
    mask = np.zeros(film.shape, bool)
    for frame in range(frames):
        mask[rng.choice(side, side // speedup, replace=False, p=odds / odds.sum()), :, frame] = True
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    places = 1.2 * np.exp(2j * np.pi * np.arange(coils) / coils)
    offsets = x + 1j * y - places[:, None, None]
    maps = np.exp(-(np.abs(offsets) ** 2) + 1j * np.abs(offsets))
    maps /= np.linalg.norm(maps, axis=0)
    samples = sr.Fourier(mask, coils=maps).apply(film.reshape(-1, frames))
    return mask, maps, samples + noise * rng.standard_normal((len(samples), 2)) @ [1, 1j]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-o", "--output", default="cardiac-scan.png")
    arguments = parser.parse_args()

    film = beating_heart(64, 24)
    mask, maps, samples = scan(film, 4, np.random.default_rng(0))
    op = sr.Fourier(mask, coils=maps)
    result = sr.robust_solve(op, samples, transform="fourier", tol=0.01)
    recovered = (result.estimate.to_dense() + result.sparse).reshape(film.shape)

    error = np.linalg.norm(recovered - film) / np.linalg.norm(film)
    print(f"relative error {error:.3f}, with a duality gap of {result.gap:.0e}")

    figure = Figure(figsize=(7.5, 2.7), layout="constrained")
    zero_filled = op.adjoint(samples).reshape(film.shape)
    panels = {"zero-filled": zero_filled, "low rank plus sparse": recovered, "truth": film}
    for axes, (title, panel) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        axes.imshow(np.abs(panel[..., 12]), cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(arguments.output, dpi=100, bbox_inches="tight")
