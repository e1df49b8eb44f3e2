"""Vectors as the transformers documentation computes them."""

import numpy as np
from PIL import Image


def photos():
    """None of them tunes or checks a compiled model."""
    from matplotlib.cbook import get_sample_data
    from skimage import data

    portrait = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False))
    others = [Image.fromarray(pixels) for pixels in (data.horse(), data.gravel(), data.clock())]
    return [image.convert("RGB") for image in (portrait, portrait.resize((40, 30)), *others)]


def stock_vectors(model, images, **steps):
    import torch
    from transformers import AutoModel
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    network = AutoModel.from_pretrained(model)
    inputs = AutoImageProcessor.from_pretrained(model, **steps)(images, return_tensors="pt")
    with torch.inference_mode():
        if hasattr(network, "get_image_features"):
            vectors = network.get_image_features(**inputs).pooler_output
        elif network.config.model_type == "resnet":
            vectors = network(**inputs).pooler_output.flatten(1)
        else:
            vectors = network(**inputs).last_hidden_state[:, 0]
    return torch.nn.functional.normalize(vectors).numpy()


def cut(spec, images):
    return np.stack([spec.preprocessing.resize_and_crop(image) for image in images])
