"""Calibration and evaluation samples, made from the corpus without any of quantir's code."""

import csv
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from quantir.backends.files import replacing

from .cases import Case

type Arrays = dict[str, np.ndarray]

_CROP = 224
_PAGES = 64


def read_batches(case: Case, split: str, count: int | None = None) -> list[Arrays]:
    """The whole batches among the first `count` samples of "calib" or "eval"."""
    with np.load(case.data_file(f"{split}.npz")) as file:
        arrays = {name: file[name][:count] for name in file}
    starts = range(0, min(map(len, arrays.values())) - case.batch + 1, case.batch)
    return [{name: array[start : start + case.batch] for name, array in arrays.items()} for start in starts]


def write_samples(case: Case, split: str) -> None:
    arrays, labels = _KINDS[case.model.data](case, split == "eval")
    if split == "eval" and case.model.is_classifier:
        np.save(case.data_file("labels.npy"), labels)
    with replacing(case.data_file(f"{split}.npz")) as scratch:
        np.savez(scratch, **arrays)


def _photos(case: Case, is_eval: bool) -> tuple[Arrays, list[int]]:
    files, labels = _photo_files(case, is_eval)
    return {"data": _normalized(case, (_photo(file, case.size) for file in files))}, labels


def _pages(case: Case, is_eval: bool) -> tuple[Arrays, list[int]]:
    """Sentences printed over faded photos."""
    files, _ = _photo_files(case, is_eval)
    generator, sentences, pages = np.random.default_rng(int(is_eval)), _sentence_rows(case, is_eval), []
    for file in files[: _PAGES if is_eval else None]:
        photo = _photo(file, case.size)
        pages.append(page := Image.blend(photo, Image.new("RGB", photo.size, "white"), generator.uniform(0.4, 1)))
        top = 0
        while (top := top + generator.integers(36, 90)) < case.size:
            text, font = (
                sentences[generator.integers(len(sentences))][0],
                ImageFont.load_default(generator.uniform(12, 30)),
            )
            ImageDraw.Draw(page).text((generator.integers(case.size // 2), top - 32), text[:40], "black", font)
    return {"x": _normalized(case, pages)}, []


def _sentences(case: Case, is_eval: bool) -> tuple[Arrays, list[int]]:
    from tokenizers import BertWordPieceTokenizer

    texts, labels = zip(*_sentence_rows(case, is_eval), strict=True)
    tokenizer = BertWordPieceTokenizer(case.from_hub("vocab.txt"))
    tokenizer.enable_truncation(case.size)
    tokenizer.enable_padding(length=case.size)
    ids, masks = np.stack([(code.ids, code.attention_mask) for code in tokenizer.encode_batch(list(texts))], axis=1)
    return {"input_ids": ids, "attention_mask": masks}, list(map(int, labels))


def _photo_files(case: Case, is_eval: bool) -> tuple[list[Path], list[int]]:
    folder = case.in_corpus("data/imagenet")
    if not is_eval:
        return sorted((folder / "calibration").iterdir()), []
    names, labels = zip(*_table(folder / "eval.tsv"), strict=True)
    return [folder / "eval" / name for name in names], list(map(int, labels))


def _photo(file: Path, size: int) -> Image.Image:
    with Image.open(file) as photo:
        left, top = ((side - _CROP) // 2 for side in photo.size)
        return photo.convert("RGB").crop((left, top, left + _CROP, top + _CROP)).resize((size, size))


def _normalized(case: Case, pictures: Iterable[Image.Image]) -> np.ndarray:
    mean, std = np.float32(case.model.mean), np.float32(case.model.std)
    planes = [np.moveaxis((np.asarray(picture, "float32") / 255 - mean) / std, -1, 0) for picture in pictures]
    return np.ascontiguousarray(planes)


def _sentence_rows(case: Case, is_eval: bool) -> list[list[str]]:
    folder = case.in_corpus("data/sst2")
    return _table(folder / "dev.tsv") if is_eval else _table(folder / "train_sample.tsv")[::2]


def _table(path: Path) -> list[list[str]]:
    return list(csv.reader(path.read_text("utf-8").splitlines()[1:], delimiter="\t", quoting=csv.QUOTE_NONE))


_KINDS: dict[str, Callable[[Case, bool], tuple[Arrays, list[int]]]] = {
    "photos": _photos,
    "pages": _pages,
    "sentences": _sentences,
}
