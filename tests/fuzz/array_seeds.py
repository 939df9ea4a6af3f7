"""Seeds for the readers of ONNX and NumPy files."""

import io

import numpy as np
import test_onnx_nodes


def onnx():
    """ONNX's own node tests, with every input but the first as an initializer."""
    for case, inputs, _ in test_onnx_nodes.cases():
        model, _ = test_onnx_nodes.with_constants(case, inputs, lambda place, array: place == 0)
        if model.ByteSize() < 4096 and all(array.size < 1024 for array in inputs):
            yield model.SerializeToString()


def arrays():
    for dtype in ["<f4", ">f8", "<f2", "i1", "<u8", "?"]:
        array = np.arange(12).reshape(2, 3, 2).astype(dtype)
        for save in [np.save, np.savez, np.savez_compressed]:
            file = io.BytesIO()
            save(file, array.T if dtype == "i1" else array)
            yield file.getvalue()
