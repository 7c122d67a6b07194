// CUDA arrays and their copies.

#include "driver.h"

using Words = std::vector<int>;

static CUarray create(CUDA_ARRAY3D_DESCRIPTOR descriptor) {
  CUarray array;
  OK(cuArray3DCreate(&array, &descriptor));
  return array;
}

static std::vector<size_t> shape(CUarray array) {
  CUDA_ARRAY3D_DESCRIPTOR descriptor;
  OK(cuArray3DGetDescriptor(&descriptor, array));
  return {descriptor.Width, descriptor.Height, descriptor.Depth};
}

static void one_dimension() {
  CUDA_ARRAY_DESCRIPTOR descriptor{6, 0, CU_AD_FORMAT_SIGNED_INT16, 2}, back;
  CUarray a, b = create({6, 0, 0, CU_AD_FORMAT_FLOAT, 1});
  OK(cuArrayCreate(&a, &descriptor));
  OK(cuArrayGetDescriptor(&back, a));
  CHECK(!std::memcmp(&back, &descriptor, sizeof back));

  Words words{1, 2, 3, 4, 5, 6}, found(6);
  CUdeviceptr memory = allocate(12);
  OK(cuMemcpyHtoA(a, 0, words.data(), 24));
  OK(cuMemcpyAtoD(memory, a, 12, 12));
  OK(cuMemcpyDtoA(b, 4, memory, 12));
  OK(cuMemcpyAtoA(b, 16, a, 4, 8));
  OK(cuMemcpyHtoAAsync(b, 0, words.data(), 4, nullptr));
  OK(cuMemcpyAtoH(found.data(), b, 0, 24));
  EQUAL(found, {1, 4, 5, 6, 2, 3});
  OK(cuMemcpyAtoHAsync(found.data(), a, 16, 8, nullptr));
  OK(cuCtxSynchronize());
  EQUAL(found, {5, 6, 5, 6, 2, 3});

  REFUSED(cuMemcpyAtoH(found.data(), a, 4, 24), CUDA_ERROR_INVALID_VALUE, "past the array");
  // A copy may split elements.
  OK(cuMemcpyAtoA(b, 0, a, 2, 6));
  OK(cuMemcpyAtoH(found.data(), b, 0, 8));
  ONLY_ON_ANYWARP("what NVIDIA's driver copies then has not been recorded") {
    EQUAL(found, {2 << 16, 0, 5, 6, 2, 3});
  }
  OK(cuArrayDestroy(a));
  ONLY_ON_ANYWARP("NVIDIA's driver may crash on a handle that was destroyed") {
    REFUSED(cuMemcpyAtoH(found.data(), a, 0, 4), CUDA_ERROR_INVALID_HANDLE, "array");
  }
}

static void three_dimensions() {
  CUarray array = create({4, 3, 2, CU_AD_FORMAT_UNSIGNED_INT8, 4});
  Words words = generate(24, [](int i) { return i; }), found(4);
  CUDA_MEMCPY3D in{};
  in.srcMemoryType = CU_MEMORYTYPE_HOST, in.srcHost = words.data();
  in.srcPitch = 16, in.srcHeight = 3;
  in.dstMemoryType = CU_MEMORYTYPE_ARRAY, in.dstArray = array;
  in.WidthInBytes = 16, in.Height = 3, in.Depth = 2;
  OK(cuMemcpy3D(&in));

  CUDA_MEMCPY3D out{};
  out.srcMemoryType = CU_MEMORYTYPE_ARRAY, out.srcArray = array;
  out.srcXInBytes = 8, out.srcY = 1, out.srcZ = 1;
  out.dstMemoryType = CU_MEMORYTYPE_HOST, out.dstHost = found.data();
  out.dstPitch = 8, out.dstHeight = 2;
  out.WidthInBytes = 8, out.Height = 2, out.Depth = 1;
  OK(cuMemcpy3D(&out));
  EQUAL(found, {18, 19, 22, 23});
  CUgraph graph;
  CUgraphNode node;
  CUDA_MEMCPY3D back;
  CUcontext context;
  OK(cuCtxGetCurrent(&context));
  OK(cuGraphCreate(&graph, 0));
  OK(cuGraphAddMemcpyNode(&node, graph, nullptr, 0, &out, context));
  OK(cuGraphMemcpyNodeGetParams(node, &back));
  CHECK(back.srcMemoryType == CU_MEMORYTYPE_ARRAY && back.srcArray == array && back.srcY == 1);
  // These rows would still be inside the array's memory, in its next slice.
  out.srcY = 2, out.srcZ = 0;
  STATUS(cuMemcpy3D(&out), CUDA_ERROR_INVALID_VALUE);

  // A batch counts in elements.
  CUstream stream;
  size_t failed;
  CUDA_MEMCPY3D_BATCH_OP batch{{CU_MEMCPY_OPERAND_TYPE_ARRAY},
                               {CU_MEMCPY_OPERAND_TYPE_POINTER},
                               {2, 2, 1},
                               CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  batch.src.op.array = {array, {1, 1, 0}};
  batch.dst.op.ptr = {allocate(5 * 4), 3};
  OK(cuStreamCreate(&stream, 0));
  OK(cuMemcpy3DBatchAsync(1, &batch, &failed, 0, stream));
  EQUAL(download<int>(batch.dst.op.ptr.ptr, 5), {5, 6, 0, 9, 10});
}

static void mipmaps() {
  CUDA_ARRAY3D_DESCRIPTOR descriptor{9, 2, 5, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_LAYERED};
  CUmipmappedArray layers, volume;
  CUarray level;
  OK(cuMipmappedArrayCreate(&layers, &descriptor, 99));
  OK(cuMipmappedArrayGetLevel(&level, layers, 3));
  EQUAL(shape(level), {1, 1, 5});
  STATUS(cuMipmappedArrayGetLevel(&level, layers, 4), CUDA_ERROR_INVALID_VALUE);
  OK(cuMipmappedArrayDestroy(layers));

  descriptor.Flags = 0;
  OK(cuMipmappedArrayCreate(&volume, &descriptor, 2));
  OK(cuMipmappedArrayGetLevel(&level, volume, 1));
  EQUAL(shape(level), {4, 1, 2});
}

TEST(copies_and_shapes) {
  start();
  one_dimension();
  three_dimensions();
  mipmaps();

  CUarray array;
  for (CUDA_ARRAY3D_DESCRIPTOR impossible : {
           CUDA_ARRAY3D_DESCRIPTOR{0, 0, 0, CU_AD_FORMAT_FLOAT, 1},
           {4, 0, 4, CU_AD_FORMAT_FLOAT, 1},
           {4, 0, 0, CU_AD_FORMAT_FLOAT, 3},
           {4, 0, 0, CUarray_format(7), 1},
           {4, 4, 5, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_CUBEMAP},
           {4, 0, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_TEXTURE_GATHER},
           {4, 1 << 20, 0, CU_AD_FORMAT_FLOAT, 1},
           {4, 4, 4096, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_LAYERED},
       })
    STATUS(cuArray3DCreate(&array, &impossible), CUDA_ERROR_INVALID_VALUE);

  check::only_on_anywarp("NVIDIA's driver does not check stale handles");
  CUcontext context = create_context();
  array = create({4, 4, 12, CU_AD_FORMAT_HALF, 1, CUDA_ARRAY3D_CUBEMAP | CUDA_ARRAY3D_LAYERED});
  OK(cuCtxDestroy(context));
  STATUS(cuArrayDestroy(array), CUDA_ERROR_INVALID_HANDLE);
}
