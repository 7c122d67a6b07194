"""What arrays, texture and surface objects and tensor maps accept."""

from frame import *


@group()
def arrays():
    layered, cube = CUDA_ARRAY3D_LAYERED, CUDA_ARRAY3D_CUBEMAP
    for name, shape, more in [
        ("no width", (0, 4), {}),
        ("3 channels", (4, 4), dict(channels=3)),
        ("an unknown format", (4, 4), dict(format=7)),
        ("depth without height", (4, 0, 4), {}),
        ("layers of one row", (4, 0, 4), dict(flags=layered)),
        ("layered without layers", (4, 4, 0), dict(flags=layered)),
        ("a cubemap", (4, 4, 6), dict(flags=cube)),
        ("a cubemap that is not square", (4, 8, 6), dict(flags=cube)),
        ("a cubemap of 12 faces", (4, 4, 12), dict(flags=cube)),
        ("for gathering in 3-D", (4, 4, 4), dict(flags=CUDA_ARRAY3D_TEXTURE_GATHER)),
        ("a width of 2^20", (1 << 20, 2), {}),
        ("for surfaces", (4, 4), dict(flags=CUDA_ARRAY3D_SURFACE_LDST)),
        ("halves", (4, 4), dict(format=CU_AD_FORMAT_HALF, channels=4)),
        ("normalised bytes", (4, 4), dict(format=CU_AD_FORMAT_UNORM_INT8X4, channels=4)),
        ("block-compressed", (8, 8), dict(format=CU_AD_FORMAT_BC1_UNORM, channels=4)),
    ]:
        row(name, lambda: tried(lambda: new_array(*shape, **more)))
    row("destroying null", cu.ArrayDestroy, 0)
    row("a copy of half an element", cu.MemcpyHtoA, new_array(8), 0, bytes(8), 2)
    row("a copy at half an element", cu.MemcpyHtoA, new_array(8), 2, bytes(8), 4)
    row("a copy past the end", cu.MemcpyHtoA, new_array(8), 0, bytes(64), 36)

    @steps("widths of 20 levels asked of a mipmap of 10 x 3")
    def _():
        shape = Record(
            "CUDA_ARRAY3D_DESCRIPTOR", Width=10, Height=3, NumChannels=1, Format=CU_AD_FORMAT_FLOAT
        )
        mipmap = cu.MipmappedArrayCreate(PTR, shape, 20)
        for level in range(5):
            cu.Array3DGetDescriptor(shape, cu.MipmappedArrayGetLevel(PTR, mipmap, level))
            yield shape.read("Width", "Height")


@group()
def texture_objects():
    cell = alloc(MIB)
    linear = lambda **more: Record(
        "CUDA_RESOURCE_DESC",
        resType=CU_RESOURCE_TYPE_LINEAR,
        res__linear__devPtr=cell,
        res__linear__numChannels=1,
        res__linear__format=CU_AD_FORMAT_FLOAT,
        res__linear__sizeInBytes=1024,
    ).set(**more)
    pitched = lambda **more: Record(
        "CUDA_RESOURCE_DESC",
        resType=CU_RESOURCE_TYPE_PITCH2D,
        res__pitch2D__devPtr=cell,
        res__pitch2D__numChannels=1,
        res__pitch2D__format=CU_AD_FORMAT_FLOAT,
        res__pitch2D__width=8,
        res__pitch2D__height=8,
        res__pitch2D__pitchInBytes=512,
    ).set(**more)
    array = lambda **more: Record(
        "CUDA_RESOURCE_DESC",
        resType=CU_RESOURCE_TYPE_ARRAY,
        res__array__hArray=new_array(8, 8, **more),
    )
    plain, smooth = (
        Record("CUDA_TEXTURE_DESC"),
        Record("CUDA_TEXTURE_DESC", filterMode=CU_TR_FILTER_MODE_LINEAR),
    )
    raw_smooth = Record(
        "CUDA_TEXTURE_DESC", filterMode=CU_TR_FILTER_MODE_LINEAR, flags=CU_TRSF_READ_AS_INTEGER
    )
    for name, resource, sampling in [
        ("linear", linear(), plain),
        ("linear, filtered", linear(), smooth),
        ("linear at null", linear(res__linear__devPtr=0), plain),
        ("linear at 16 bytes", linear(res__linear__devPtr=cell + 16), plain),
        ("linear at 256 bytes", linear(res__linear__devPtr=cell + 256), plain),
        ("linear at 512 bytes", linear(res__linear__devPtr=cell + 512), plain),
        ("linear of no size", linear(res__linear__sizeInBytes=0), plain),
        ("linear past its allocation", linear(res__linear__sizeInBytes=2 * MIB), plain),
        ("linear of 3 channels", linear(res__linear__numChannels=3), plain),
        ("linear in pinned memory", linear(res__linear__devPtr=pinned(4096)), plain),
        ("pitched", pitched(), smooth),
        ("a pitch of 32", pitched(res__pitch2D__pitchInBytes=32), plain),
        ("a pitch of 48", pitched(res__pitch2D__pitchInBytes=48), plain),
        ("wider than its pitch", pitched(res__pitch2D__width=200), plain),
        ("pitched of no height", pitched(res__pitch2D__height=0), plain),
        ("an array", array(), smooth),
        ("bytes, filtered", array(format=CU_AD_FORMAT_UNSIGNED_INT8), smooth),
        ("bytes read as integers, filtered", array(format=CU_AD_FORMAT_UNSIGNED_INT8), raw_smooth),
        ("32-bit integers, filtered", array(format=CU_AD_FORMAT_SIGNED_INT32), smooth),
        ("an unknown address mode", array(), Record("CUDA_TEXTURE_DESC", addressMode=9)),
        ("no sampling", array(), None),
    ]:
        row(name, cu.TexObjectCreate, PTR, resource, sampling, None)
    row("destroying texture 0", cu.TexObjectDestroy, 0)
    row("a surface", cu.SurfObjectCreate, PTR, array(flags=CUDA_ARRAY3D_SURFACE_LDST))
    row("a surface of an array without that flag", cu.SurfObjectCreate, PTR, array())
    row("a surface of linear memory", cu.SurfObjectCreate, PTR, linear())
    row("destroying surface 0", cu.SurfObjectDestroy, 0)

    @steps("descriptions are read back")
    def _():
        texture, resource, sampling = (
            cu.TexObjectCreate(PTR, pitched(), smooth, None),
            Record("CUDA_RESOURCE_DESC"),
            Record("CUDA_TEXTURE_DESC"),
        )
        cu.TexObjectGetResourceDesc(resource, texture)
        cu.TexObjectGetTextureDesc(sampling, texture)
        yield resource.read("resType", "res__pitch2D__width", "res__pitch2D__pitchInBytes")
        yield sampling.read("filterMode", "addressMode", "flags")


@group(needs=capability(90))
def tensor_maps():
    cell, space = alloc(MIB), pageable(4096)

    def encode(
        kind=CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
        base=cell,
        sizes=(64, 64),
        strides=(128,),
        box=(16, 16),
        steps=(1, 1),
        interleave=0,
        swizzle=0,
        fill=0,
        into=space,
    ):
        return tried(
            cu.TensorMapEncodeTiled,
            into,
            kind,
            len(sizes),
            base,
            list(sizes),
            list(strides) or [0],
            ints(*box),
            ints(*steps),
            interleave,
            swizzle,
            0,
            fill,
        )

    for name, change in {
        "plain": {},
        "one dimension": dict(sizes=(64,), strides=(), box=(16,), steps=(1,)),
        "no dimensions": dict(sizes=()),
        "six dimensions": dict(
            sizes=(8,) * 6, strides=(16, 128, 1024, 8192, 65536), box=(8,) * 6, steps=(1,) * 6
        ),
        "a map at 8 bytes": dict(into=space + 8),
        "a base at 8 bytes": dict(base=cell + 8),
        "a base at 16 bytes": dict(base=cell + 16),
        "a null base": dict(base=0),
        "a pageable base": dict(base=space),
        "a size of 0": dict(sizes=(0, 64)),
        "a size of 2^32": dict(sizes=(64, 1 << 32)),
        "a size above 2^32": dict(sizes=(64, (1 << 32) + 1)),
        "a stride of 136": dict(strides=(136,)),
        "a stride of 0": dict(strides=(0,)),
        "a stride below the row": dict(strides=(64,)),
        "a stride of 2^40": dict(strides=(1 << 40,)),
        "a box of 0": dict(box=(16, 0)),
        "a box of 256": dict(box=(16, 256)),
        "a box of 257": dict(box=(16, 257)),
        "a box row of 8 bytes": dict(box=(4, 16)),
        "a box of 256 x 256 floats": dict(kind=7, box=(256, 256)),
        "a step of 0": dict(steps=(1, 0)),
        "a step of 8": dict(steps=(1, 8)),
        "a step of 9": dict(steps=(1, 9)),
        "a row of 128 bytes, swizzled by 128": dict(box=(64, 8), swizzle=3),
        "a row of 128 bytes, swizzled by 64": dict(box=(64, 8), swizzle=2),
        "a row of 32 bytes, swizzled by 128": dict(swizzle=3),
        "interleaved in two dimensions": dict(interleave=1),
        "NaN fill of halves": dict(fill=1),
        "NaN fill of bytes": dict(kind=0, fill=1),
        "an unknown type": dict(kind=99),
    }.items():
        row(name, lambda: encode(**change))
    row(
        "replacing the address",
        lambda: [
            encode(),
            tried(cu.TensorMapReplaceAddress, space, cell + 16),
            tried(cu.TensorMapReplaceAddress, space, cell + 8),
        ],
    )
