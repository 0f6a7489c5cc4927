import cv2
import numpy as np

from pvc_models.training.classify.split import folds


def scenes(count, seed=0):
    coarse = np.random.default_rng(seed).integers(20, 200, (count, 6, 6), np.uint8)
    return np.stack([cv2.resize(one, (32, 32)) for one in coarse])[..., None]


def test_a_fifth_of_each_class_is_held_out_once():
    classes = np.repeat([0, 1, 2], [100, 50, 10])
    splits = list(folds(scenes(160), classes, seed=0))
    for split in splits:
        assert np.bincount(classes[split.held_out]).tolist() == [20, 10, 2]
        assert sorted([*split.training, *split.held_out]) == list(range(160))
    assert sorted(np.concatenate([split.held_out for split in splits])) == list(range(160))


def test_the_seed_chooses_the_split():
    pictures, classes = scenes(50), np.arange(50) % 2
    first, again, other = (next(folds(pictures, classes, s)).held_out.tolist() for s in (1, 1, 2))
    assert first == again != other


def test_noisy_and_brighter_copies_stay_on_one_side():
    random, origin = np.random.default_rng(1), np.repeat(np.arange(60), 3)
    copies = scenes(60)[origin] * random.uniform(0.8, 1.2, (180, 1, 1, 1))
    pictures = (copies + random.normal(0, 2, copies.shape)).clip(0, 255).astype(np.uint8)
    for split in folds(pictures, origin % 2, seed=0):
        assert len(split.held_out) == 36
        assert set(origin[split.training]).isdisjoint(origin[split.held_out])


def test_a_slow_video_is_held_out_in_a_block_without_its_neighbours():
    def video(seed):
        coarse = np.random.default_rng(seed).integers(0, 255, (4, 12), np.uint8)
        wall = cv2.resize(coarse, (768, 256), interpolation=cv2.INTER_CUBIC)
        return [cv2.resize(wall[:, at : at + 256], (32, 32)) for at in range(0, 400, 2)]

    pictures, classes = np.stack(video(0) + video(1))[..., None], np.repeat([0, 1], 200)
    split = next(folds(pictures, classes, seed=0))
    assert np.bincount(classes[split.held_out]).tolist() == [40, 40]
    assert 0 < split.set_aside < 40
    same_video = classes[split.training][:, None] == classes[split.held_out]
    assert abs(split.training[:, None] - split.held_out)[same_video].min() > 1


def test_a_class_of_identical_frames_is_trained_on_and_not_held_out():
    pictures, classes = scenes(30), np.repeat([0, 1], [20, 10])
    pictures[20:] = pictures[20]
    split = next(folds(pictures, classes, seed=0))
    assert set(classes[split.held_out]) == {0}
    assert (classes[split.training] == 1).sum() == 10


def test_two_images_a_class_give_one_for_each_side():
    classes = np.array([0, 0, 1, 1])
    split = next(folds(scenes(4), classes, seed=0))
    assert classes[split.training].tolist() == classes[split.held_out].tolist() == [0, 1]
