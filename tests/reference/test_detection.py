"""The task detection, against pycocotools on what transformers makes of the same outputs."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import unflip as uf

LABELS = ["cat", "N/A", "dog", "traffic light", "kite"]
CATEGORIES = {"cat": 7, "dog": 3, "traffic light": 90, "kite": 12, "unseen": 1}


def reference_scores(path, detections):
    truth = COCO(str(path))
    evaluation = COCOeval(truth, truth.loadRes(detections), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return 100 * evaluation.stats[:2]


def detections_of(images, logits, boxes, category_of):
    outputs = SimpleNamespace(logits=torch.tensor(logits), pred_boxes=torch.tensor(boxes))
    sizes = [(image["height"], image["width"]) for image in images]
    results = hf.DetrImageProcessorPil().post_process_object_detection(outputs, -1, sizes)
    return [
        dict(
            image_id=image["id"], category_id=category_of(label), score=score, bbox=[x, y, right - x, low - y]
        )
        for image, found in zip(images, results, strict=True)
        for score, label, (x, y, right, low) in zip(
            *(found[k].tolist() for k in ("scores", "labels", "boxes")), strict=True
        )
    ]


def scene(folder, seed, queries):
    """Boxes near the true ones, with crowds, images without boxes, and many equal scores."""
    random = np.random.default_rng(seed)
    images = [
        dict(id=int(i), file_name=f"{i}.png", width=640, height=480) for i in random.permutation(99)[:8]
    ]
    boxes = random.uniform(0.1, 0.6, (8, queries, 4)).astype(np.float32)
    classes, annotations = random.choice(5, (8, queries), p=[0.7, 0.05, 0.1, 0.1, 0.05]), []
    for row, image in enumerate(images[1:], 1):
        for query in range(0, queries - 1, 2)[: random.integers(1, 12)]:
            boxes[row, query + 1] = boxes[row, query] + random.normal(0, 0.01, 4)
            x, y, w, h = (boxes[row, query] * random.normal(1, 0.04, 4) * [640, 480, 640, 480]).tolist()
            category = CATEGORIES[LABELS[classes[row, query] if classes[row, query] in (2, 3) else 0]]
            annotations.append(
                dict(id=len(annotations) + 1, image_id=image["id"], category_id=category, area=w * h)
                | dict(bbox=[x - w / 2, y - h / 2, w, h], iscrowd=int(random.random() < 0.15))
            )
    logits = np.full((8, queries, 6), -200, np.float32)
    logits[..., 5] = 0
    np.put_along_axis(logits, classes[..., None], random.integers(-3, 4, (8, queries, 1)), 2)
    categories = [dict(id=number, name=name) for name, number in CATEGORIES.items()]
    path = folder / "annotations" / "instances_val.json"
    tiny.edit(path, info={}, images=images, annotations=annotations, categories=categories)
    (folder / "val").mkdir()
    for image in images:
        (folder / "val" / image["file_name"]).touch()
    np.savez(folder / "outputs.npz", logits, boxes)
    return path, detections_of(images, logits, boxes, lambda label: CATEGORIES.get(LABELS[label], -1))


@pytest.mark.parametrize("seed, queries", [(0, 6), (1, 20), (2, 20), (3, 100), (4, 300)])
def test_average_precision_is_that_of_pycocotools(drive, tmp_path, seed, queries):
    path, detections = scene(tmp_path, seed, queries)
    expected = reference_scores(path, detections)
    assert 0 < expected[0] < expected[1] < 100
    for data in tmp_path, path:
        printed = drive("detection", data, tmp_path / "outputs.npz", *LABELS).stdout
        assert list(map(float, printed.split())) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    "part, change, message",
    [
        ("annotations", dict(bbox=[1, 2, 3]), 'annotations[0]: "bbox" must be'),
        ("annotations", dict(image_id=1000), '"image_id" is 1000, which the file does not list'),
        ("annotations", dict(category_id=1), 'the category "unseen" is none of the model\'s'),
        ("images", dict(file_name="lost.png"), 'the image "lost.png" is not beside'),
        ("images", dict(width=None), "images[0]: an image needs"),
        ("categories", dict(id=3), "categories[1]: the id 3 stands twice"),
    ],
)
def test_bad_annotations_are_refused(drive, tmp_path, part, change, message):
    path, _ = scene(tmp_path, 0, 6)
    items = json.loads(path.read_text())[part]
    tiny.edit(path, **{part: [items[0] | change, *items[1:]]})
    refusal = drive("detection", tmp_path, tmp_path / "outputs.npz", *LABELS, status=1).stderr
    assert message in refusal and path.name in refusal


def test_a_detector_from_its_images_to_its_score(unflip, tmp_path):
    folder = tiny.copy("detr", tmp_path)
    module = hf.DetrForObjectDetection.from_pretrained(folder).requires_grad_(False)
    module.class_labels_classifier.weight *= 8  # so that some boxes are confident
    module.save_pretrained(folder)
    processor, images, found = hf.AutoImageProcessor.from_pretrained(folder, backend="pil"), [], []
    for number, (width, height) in enumerate([(60, 40), (50, 50), (30, 64)]):
        images.append(dict(id=number, file_name=f"{number}.png", width=width, height=height))
        image = Image.open(tiny.picture(tmp_path / f"{number}.png", number)).resize((width, height))
        image.save(tmp_path / f"{number}.png")
        out = module(**processor(image, return_tensors="pt"))
        found += detections_of(
            images[-1:], out.logits.numpy(), out.pred_boxes.numpy(), lambda label: 9 - label
        )
    boxes = [
        dict(d, bbox=[*d["bbox"][:3], 1.23 * d["bbox"][3]], id=i + 1, iscrowd=0, area=9)
        for i, d in enumerate(found[::2])
    ]
    categories = [dict(id=9 - number, name=name) for number, name in module.config.id2label.items()]
    path = tmp_path / "annotations.json"
    tiny.edit(path, info={}, images=images, annotations=boxes, categories=categories)

    confident = [d for d in found if d["image_id"] == 2 and d["score"] > 0.5]
    (printed,) = tiny.rows(unflip("classify", folder, tmp_path / "2.png", "--json"))
    with uf.Model(folder, threads=1) as model:
        returned = model.classify(str(tmp_path / "2.png")).boxes
        options = dict(task="detection", bits=30, by="none", trials=4, protect=["none", "repair"])
        results = model.scan(path, store=tmp_path / "run.db", **options)
    assert confident
    for expected, shown, box in zip(confident, printed["boxes"], returned, strict=True):
        x, y, width, height = expected["bbox"]
        assert shown["box"] == pytest.approx([x, y, x + width, y + height], abs=1e-2)
        assert (
            box.box == pytest.approx(shown["box"])
            and box.index == shown["index"] == 9 - expected["category_id"]
        )
    unprotected, repaired = results["cells"]
    assert results["judge"] == "boxes" and results["clean"] == pytest.approx(reference_scores(path, found)[0])
    assert unprotected["score"] < results["clean"] == repaired["score"]
    assert "box" in results.to_html()


@tiny.full
def test_detr_scores_its_reference_on_coco(unflip, shared):
    options = "--task", "detection", "--data", shared / "data" / "coco", "--json"
    results = json.loads(unflip("eval", "facebook/detr-resnet-50", *options).stdout)
    assert results["clean"] == pytest.approx(65.96, abs=0.2)
