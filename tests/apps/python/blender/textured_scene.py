"""Cycles renders a textured scene on CUDA and on its own CPU code, from the same random numbers."""

import os
import tempfile
import time

import bpy
import numpy as np

IS_SIMULATED = os.environ["APPS_DEVICE"] not in ("cpu", "amd", "intel")
SIZE, SAMPLES = (8, 2) if IS_SIMULATED else (256, 32)


def material(name: str, **inputs: float) -> tuple[bpy.types.Material, bpy.types.Node]:
    made = bpy.data.materials.new(name)
    shader = made.node_tree.nodes["Principled BSDF"]
    for key, value in inputs.items():
        shader.inputs[key].default_value = value
    bpy.context.object.data.materials.append(made)
    return made, shader


def paint(name: str, kind: str, **inputs: float) -> bpy.types.Node:
    """Colours the active object from a new node of this kind."""
    made, shader = material(name, **inputs)
    node = made.node_tree.nodes.new(kind)
    made.node_tree.links.new(node.outputs["Color"], shader.inputs["Base Color"])
    return node


def picture(is_float: bool) -> bpy.types.Image:
    image = bpy.data.images.new("picture", 32, 32, float_buffer=is_float)
    y, x = np.mgrid[:32, :32]
    channels = [(x // 4 + y // 4) % 2 * 0.8 + 0.1, x / 32, y / 32, np.ones_like(x)]
    image.pixels = np.stack(channels, -1).ravel().tolist()
    image.pack()
    return image


def build_scene() -> None:
    """The default camera and lamp look at a floor and three shapes."""
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    bpy.ops.mesh.primitive_plane_add(size=14, location=(0, 0, -1))
    paint("floor", "ShaderNodeTexImage").image = picture(is_float=False)
    bpy.ops.mesh.primitive_uv_sphere_add(location=(1.2, 1.4, 0))
    bpy.ops.object.shade_smooth()
    cubic = paint("ball", "ShaderNodeTexImage", Metallic=1, Roughness=0.3)
    cubic.image, cubic.interpolation = picture(is_float=True), "Cubic"
    bpy.ops.mesh.primitive_monkey_add(location=(0, -1.4, 0), rotation=(0, 0, 1))
    paint("monkey", "ShaderNodeTexNoise")
    bpy.ops.mesh.primitive_cube_add(size=1.6, location=(-1.5, 0.8, -0.1))
    paint("box", "ShaderNodeTexVoronoi", Roughness=0.2)

    scene = bpy.context.scene
    scene.render.engine = "CYCLES"
    scene.render.resolution_x = scene.render.resolution_y = SIZE
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.cycles.samples = SAMPLES
    scene.cycles.use_denoising = scene.cycles.use_adaptive_sampling = False


def render(device: str) -> tuple[np.ndarray, float]:
    """The image, and the seconds that it took."""
    scene = bpy.context.scene
    scene.cycles.device = device
    with tempfile.TemporaryDirectory() as folder:
        scene.render.filepath = f"{folder}/image.exr"
        start, used = time.perf_counter(), time.process_time()
        bpy.ops.render.render(write_still=True)
        seconds, used = time.perf_counter() - start, time.process_time() - used
        pixels = np.array(bpy.data.images.load(scene.render.filepath).pixels)
    print(f"{device}: {seconds:.2f} s, and {used:.2f} s of this process's processor time")
    return pixels.reshape(-1, 4)[:, :3], seconds


def root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


build_scene()
preferences = bpy.context.preferences.addons["cycles"].preferences
preferences.compute_device_type = "CUDA"
devices = preferences.get_devices_for_type("CUDA")
assert any(it.type == "CUDA" for it in devices), "Cycles sees no CUDA device"
for it in devices:
    it.use = it.type == "CUDA"

expected, own_seconds = render("CPU")
found, first_seconds = render("GPU")
assert root_mean_square(expected) > 0.05, "the scene is dark"
error = root_mean_square(found - expected) / root_mean_square(expected)
assert error < 0.01, f"the images differ by {error:.2%}"
summary = f"{SIZE} x {SIZE} pixels of {SAMPLES} samples are within {error:.2%} of its CPU image"
if not IS_SIMULATED:
    seconds = render("GPU")[1]
    summary += f", at {own_seconds / seconds:.2f}x of that speed"
    summary += f"; compiling took {first_seconds - seconds:.0f} s"
print(summary)
