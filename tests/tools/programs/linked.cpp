// A program that is linked to libcuda, as most are. Built with per-thread default streams, it
// captures on the null stream, which the legacy one forbids.
#include <cuda.h>

#include <cstdio>

int main() {
  CUcontext context = nullptr;
  CUdeviceptr word = 0;
  CUgraph graph = nullptr;
  CUgraphExec instance = nullptr;
  unsigned value = 0;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuMemAlloc(&word, sizeof value);

  const CUresult began = cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL);
  cuMemsetD32Async(word, 42, 1, nullptr);
  if (began == CUDA_SUCCESS) {
    cuStreamEndCapture(nullptr, &graph);
    cuGraphInstantiate(&instance, graph, 0);
    cuGraphLaunch(instance, nullptr);
  }
  cuMemcpyDtoH(&value, word, sizeof value);

  const char* name = nullptr;
  cuGetErrorName(cuArrayDestroy(nullptr), &name);
  std::printf("%d %u %s\n", began, value, name);
}
