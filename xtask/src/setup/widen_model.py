"""Usage: widen_model.py FROM TO WIDTH

Pads a Llama model's hidden state with zeros, and adds heads of zeros to match. It computes the
same, but has rows as long as a larger model's, which llama.cpp's K-quants need.
"""

import sys

import gguf
import numpy as np


def main(source: str, target: str, width: int) -> None:
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(target, "llama")
    old = reader.fields["llama.embedding_length"].contents()
    for key, field in reader.fields.items():
        value = field.contents()
        if key.endswith((".embedding_length", ".head_count", ".head_count_kv")):
            value = value * width // old
        elif key.endswith(".layer_norm_rms_epsilon"):
            value = value * old / width
        if not key.startswith("GGUF.") and key != "general.architecture":
            element = field.types[1] if len(field.types) > 1 else None
            writer.add_key_value(key, value, field.types[0], element)

    # The feed-forward layers keep their width.
    shapes = [
        tuple(n if n > old else n * width // old for n in tensor.data.shape)
        for tensor in reader.tensors
    ]
    for tensor, shape in zip(reader.tensors, shapes, strict=True):
        size = int(np.prod(shape)) * tensor.data.itemsize
        writer.add_tensor_info(tensor.name, shape, tensor.data.dtype, size)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor, shape in zip(reader.tensors, shapes, strict=True):
        data = np.pad(
            tensor.data, [(0, n - m) for n, m in zip(shape, tensor.data.shape, strict=True)]
        )
        # The zeros lower the mean square by which a norm divides.
        writer.write_tensor_data(data * (old / width) ** 0.5 if "norm" in tensor.name else data)
    writer.close()


main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
