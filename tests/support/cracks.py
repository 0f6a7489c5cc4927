"""A winding crack of known width, drawn into a picture."""

import math

import cv2
import numpy as np


def with_crack(pixels, ends, width_px, contrast=0.7, blur_px=0.6):
    """The picture, and the crack's middle line."""
    start, end = np.array(ends, float)
    share = np.linspace(0, 1, 200)[:, None]
    sway = 0.08 * np.sin(math.tau * share) + 0.02 * np.sin(3 * math.tau * share)
    line = start + share * (end - start) + sway * (end - start)[::-1] * (-1, 1)
    along = np.gradient(line, axis=0)
    half = along[:, ::-1] * (-1, 1) / np.linalg.norm(along, axis=1, keepdims=True) * width_px / 2
    fine, size = 8, np.array(pixels.shape[1::-1])
    cover = np.zeros(size[::-1] * fine, np.uint8)
    half *= 1 - 1 / (fine * width_px)  # OpenCV's fill adds half a cell all round
    rim = (np.r_[line + half, (line - half)[::-1]] + 0.5) * fine - 0.5
    cv2.fillPoly(cover, [np.rint(rim).astype(np.int32)], 255)
    shade = cv2.resize(cover, size, interpolation=cv2.INTER_AREA) / 255
    shade = cv2.GaussianBlur(shade, (0, 0), blur_px)
    return np.uint8(np.rint(pixels * (1 - contrast * shade[..., None]))), line
