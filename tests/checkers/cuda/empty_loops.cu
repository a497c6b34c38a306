// BAD, throughout: what orders the prologue before the epilogue is in a loop that may not run.

// The barriers of the main loop also serve for a bias that was staged before it.
KERNEL barrier_in_the_loop(const int* bias, const int* in, int* out, int steps) {
  __shared__ int staged_bias[64], tile[64];
  staged_bias[threadIdx.x] = bias[threadIdx.x];
  if (!BAD) __syncthreads();
  int sum = 0;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    tile[threadIdx.x] = in[step * 64 + threadIdx.x];
    __syncthreads();
    sum += tile[63 - threadIdx.x];
    __syncthreads();
  }
  out[threadIdx.x] = sum + staged_bias[63 - threadIdx.x];
}

// The same for the main loop's wait, and a bias that comes by cp.async.
KERNEL wait_in_the_loop(const int* bias, const int* in, int* out, int steps) {
  __shared__ int staged_bias[64], tile[64];
  copy_word_async(&staged_bias[threadIdx.x], &bias[63 - threadIdx.x]);
  int sum = 0;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    copy_word_async(&tile[threadIdx.x], &in[step * 64 + 63 - threadIdx.x]);
    PTX("cp.async.wait_all");
    sum += tile[threadIdx.x];
  }
  if (!BAD) PTX("cp.async.wait_all");
  out[threadIdx.x] = sum + staged_bias[threadIdx.x];
}

// Any number of adapters are added to the weights before an MMA, each with a proxy fence.
KERNEL fence_in_the_loop(const half* x, const half* weights, const half* adapters, float* out,
                         int count) {
  __shared__ Operand<8> b;
  half& own = b.at(threadIdx.x / 16, threadIdx.x % 16);
  own = weights[threadIdx.x];
  if (!BAD) PTX("fence.proxy.async");
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    own += adapters[i * 128 + threadIdx.x];
    PTX("fence.proxy.async");
  }
  __syncthreads();
  Fragment a;
  a.load(x);
  Accumulator d;
  d.multiply(a, b);
  d.store(out);
}
