"""Plugins written in Python to TensorRT's interfaces, and TensorRT's own plugins as layers."""

import copy
import ctypes
import pickle

import numpy as np
import onnx
import pytest

import camshaft
import camshaft.compat.tensorrt as trt
from compat.test_tensorrt_layers import IMAGE, Layers
from small_models import parse


@pytest.fixture(autouse=True)
def on_the_device(device, monkeypatch):
    monkeypatch.setattr(trt._native, "current_device", lambda: device)
    monkeypatch.setattr(Tile, "arrays", np if device == "cpu" else pytest.importorskip("cupy"), raising=False)


class Tile:
    """Repeats its input `count` times along the first axis."""

    plugin_type = plugin_name = "TileRows"

    def __init__(self, count):
        self.count = int(count)

    def clone(self):
        return copy.copy(self)

    def configure_plugin(self, inputs, outputs):
        pass

    def tiled(self, shape, builder):
        result = trt.DimsExprs(shape)
        result[0] = builder.operation(trt.DimensionOperation.PROD, shape[0], builder.constant(self.count))
        return result

    def enqueue(self, input_desc, output_desc, inputs, outputs, workspace, stream):
        size = trt.volume(input_desc[0].dims) * input_desc[0].type.itemsize
        for i in range(self.count):
            if self.arrays is np:
                ctypes.memmove(outputs[0] + i * size, inputs[0], size)
            else:
                runtime = self.arrays.cuda.runtime
                runtime.memcpyAsync(outputs[0] + i * size, inputs[0], size, runtime.memcpyDeviceToDevice, stream)


class TileV2(Tile, trt.IPluginV2DynamicExt):
    plugin_version = "2"

    def get_output_datatype(self, index, input_types):
        return input_types[0]

    def get_output_dimensions(self, index, inputs, builder):
        return self.tiled(inputs[0], builder)

    def supports_format_combination(self, position, tensors, input_count):
        return tensors[position].type == trt.float32

    def serialize(self):
        return pickle.dumps(self.count)


class TileV3(Tile, trt.IPluginV3, trt.IPluginV3OneCore, trt.IPluginV3OneBuild, trt.IPluginV3OneRuntime):
    plugin_version = "3"

    def get_output_data_types(self, input_types):
        return input_types

    def get_output_shapes(self, inputs, shape_inputs, builder):
        return [self.tiled(inputs[0], builder)]

    def supports_format_combination(self, position, tensors, input_count):
        return tensors[position].desc.type == trt.float32

    def get_fields_to_serialize(self):
        return [trt.PluginField("count", np.int32([self.count]), trt.PluginFieldType.INT32)]

    def attach_to_context(self, context):
        return self.clone()

    def on_shape_change(self, inputs, outputs):
        pass


class CreatorV2(trt.IPluginCreator):
    name, plugin_version, field_names = "TileRows", "2", (trt.PluginField("count", None, trt.PluginFieldType.INT32),)

    def create_plugin(self, name, fields):
        return TileV2(fields[0].data[0])

    def deserialize_plugin(self, name, data):
        return TileV2(pickle.loads(data))


class CreatorV3(trt.IPluginCreatorV3One):
    name, plugin_version, field_names = "TileRows", "3", CreatorV2.field_names

    def create_plugin(self, name, fields, phase):
        return TileV3(fields[0].data[0])


@pytest.fixture(params=[CreatorV2, CreatorV3])
def creator(request):
    registry, made = trt.get_plugin_registry(), request.param()
    assert registry.register_creator(made, "") and not registry.register_creator(made, "")
    assert registry.get_creator("TileRows", made.plugin_version) is made
    yield made
    assert registry.deregister_creator(made)


def test_a_plugin_serves_an_unknown_operator_between_kernels(creator):
    tile = f'example.TileRows<count=2, plugin_version="{creator.plugin_version}">'
    model = parse(f"g (float[n,4,5,6] x) => (float[m,4,5,6] y) {{ r = Relu(x) t = {tile}(r) y = Neg(t) }}")
    model.opset_import.append(onnx.helper.make_opsetid("example", 1))
    add = Layers()
    assert trt.OnnxParser(add.network, add.logger).parse(model.SerializeToString()), add.logger.text
    profile = add.builder.create_optimization_profile()
    profile.set_shape("x", (1, 4, 5, 6), (1, 4, 5, 6), IMAGE.shape)
    add.config.add_optimization_profile(profile)
    engine = add.engine().camshaft_engine
    for x in (IMAGE, IMAGE[:1]):
        np.testing.assert_array_equal(engine.run([x])["y"], -np.maximum(np.concatenate([x, x]), 0))


def test_a_plugin_is_added_as_a_layer(creator):
    add = Layers()
    y = add.plugin_v3([add.input(IMAGE.shape)], [], (TileV2 if creator.plugin_version == "2" else TileV3)(3))
    assert y.shape == (6, 4, 5, 6)
    np.testing.assert_array_equal(add.run(y, IMAGE), np.concatenate([IMAGE] * 3))


def test_a_plugin_that_takes_no_format_is_refused():
    add, plugin = Layers(), TileV2(1)
    plugin.supports_format_combination = lambda position, tensors, count: tensors[0].format == trt.TensorFormat.CHW32
    with pytest.raises(camshaft.Error, match="supports no linear format"):
        list(add.plugin_v2([add.input(IMAGE.shape)], plugin).shape)


def test_efficient_nms_comes_from_the_registry():
    assert trt.init_libnvinfer_plugins(None, "")
    fields = [
        trt.PluginField("max_output_boxes", np.int32([3]), trt.PluginFieldType.INT32),
        trt.PluginField("iou_threshold", np.float32([0.5]), trt.PluginFieldType.FLOAT32),
    ]
    plugin = trt.get_plugin_registry().get_plugin_creator("EfficientNMS_TRT", "1").create_plugin("nms", fields)
    boxes, scores = np.float32([[[0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 8, 8]]]), np.float32([[[0.5], [0.75], [0.25]]])
    add = Layers()
    kept = add.plugin_v2([add.input(boxes.shape, "boxes"), add.input(scores.shape, "scores")], plugin, output=2)
    assert add.run(kept, boxes, scores).tolist() == [[0.75, 0.25, 0]]
