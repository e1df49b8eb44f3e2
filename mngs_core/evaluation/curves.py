"""An evaluation's precision and recall curves, as an image."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from mngs_core.evaluation.retrieval import CURVE, Evaluation


def draw_curves(evaluation: Evaluation) -> Image.Image:
    figure = Figure(figsize=(12, 3.8), dpi=110, layout="constrained")
    by_length, recalled, traded = figure.subplots(1, 3)
    for name, scores in evaluation.rankings.items():
        by_length.plot(
            CURVE, scores.precision_curve, label=f"{name} (mAP {scores.overall.map:.3f})"
        )
        recalled.plot(CURVE, scores.recall_curve)
        traded.plot(scores.recall_curve, scores.precision_curve)
    length = "share of the collection retrieved"
    titles = (length, "precision"), (length, "recall"), ("recall", "precision")
    for axes, (across, up) in zip((by_length, recalled, traded), titles, strict=True):
        axes.set(xlabel=across, ylabel=up, xlim=(0, 1), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
    by_length.legend(frameon=False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba()))
