// Ordinary accesses and those of the async proxy, with no fence between them that counts.

// Operands of wgmma.

// Weights are widened to f16 on their way to shared memory. BAD: the fence precedes the stores.
KERNEL dequantized_weights(const half* x, const int8_t* weights, float* out, int steps) {
  __shared__ Operand<8> b;
  Accumulator d;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    if (BAD) PTX("fence.proxy.async.shared::cta");
    b.at(threadIdx.x / 16, threadIdx.x % 16) = __int2half_rn(weights[step * 128 + threadIdx.x]);
    if (!BAD) PTX("fence.proxy.async.shared::cta");
    __syncthreads();
    Fragment a;
    a.load(x + step * 1024);
    d.multiply(a, b);
    __syncthreads();
  }
  d.store(out);
}

// A fifth warp is the producer. BAD: only its first lane fences, and before the others have stored.
KERNEL operands_from_a_producer(const half* x, const half* y, float* out) {
  __shared__ Operand<64> a;
  __shared__ Operand<8> b;
  __shared__ uint64_t full;
  set_up(&full, 32);
  if (threadIdx.x >= 128) {
    a.fill(x, threadIdx.x - 128, 32);
    b.fill(y, threadIdx.x - 128, 32);
    if (!BAD || threadIdx.x == 128) PTX("fence.proxy.async");
    arrive(&full);
    return;
  }
  wait(&full, 0);
  Accumulator d;
  d.multiply(a, b);
  d.store(out);
}

// One MMA's result goes through a ReLU and shared memory to the next. BAD: that fence is for global
// memory.
KERNEL hidden_layer(const half* x, const half* first, const half* second, float* out) {
  __shared__ Operand<64> hidden;
  __shared__ Operand<8> up, down;
  up.fill(first);
  down.fill(second);
  publish();
  Fragment a;
  a.load(x);
  Accumulator h, d;
  h.multiply(a, up);
  for (int i = 0; i < 4; ++i) {
    const int row = own_row() + i / 2 * 8, k = own_column() + i % 2;
    hidden.at(row, k) = __float2half(fmaxf(h.values[i], 0));
    hidden.at(row, k + 8) = __float2half(fmaxf(-h.values[i], 0));
  }
  PTX("fence.proxy.async" EITHER(".shared::cta", ".global"));
  __syncthreads();
  d.multiply(hidden, down);
  d.store(out);
}

// A bulk copy brings B, and threads zero its last three steps of K. BAD: they do not fence.
KERNEL masked_operand(const half* x, const Operand<8>* y, float* out) {
  __shared__ Operand<8> b;
  __shared__ uint64_t full;
  set_up(&full, 1);
  if (threadIdx.x == 0) bulk_load(&b, y, sizeof b, &full);
  wait(&full, 0);
  if (threadIdx.x % 16 >= 13) b.at(threadIdx.x / 16, threadIdx.x % 16) = __float2half(0);
  if (!BAD) PTX("fence.proxy.async");
  __syncthreads();
  Fragment a;
  a.load(x);
  Accumulator d;
  d.multiply(a, b);
  d.store(out);
}

// Refills of shared memory.

// A producer warp keeps a ring of two stages full. BAD: consumers free a stage without a fence.
KERNEL ring_of_stages(const int* in, int* out, int steps) {
  __shared__ alignas(128) int stages[2][64];
  __shared__ uint64_t full[2], empty[2];
  for (int i = 0; i < 2; ++i) set_up(&full[i], 1), set_up(&empty[i], 64);
  if (threadIdx.x == 64) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      if (step >= 2) wait(&empty[step & 1], (step >> 1 & 1) ^ 1);
      bulk_load(stages[step & 1], in + step * 64, 256, &full[step & 1]);
    }
  } else if (threadIdx.x < 64) {
    int sum = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      wait(&full[step & 1], step >> 1 & 1);
      sum += stages[step & 1][63 - threadIdx.x];
      if (!BAD) PTX("fence.proxy.async.shared::cta");
      arrive(&empty[step & 1]);
    }
    out[threadIdx.x] = sum;
  }
}

// A row is zeroed, and a shorter one loaded over it. BAD: the zeros may land after the copy.
KERNEL zero_padded_row(const int* in, int* out) {
  __shared__ alignas(128) int row[64];
  __shared__ uint64_t full;
  set_up(&full, 1);
  row[threadIdx.x] = 0;
  if (!BAD) PTX("fence.proxy.async");
  __syncthreads();
  if (threadIdx.x == 0) bulk_load(row, in, 48 * 4, &full);
  wait(&full, 0);
  out[threadIdx.x] = row[threadIdx.x] + row[(threadIdx.x + 1) % 64];
}

struct alignas(64) TensorMap {
  char bytes[128];
};

// The memory of a transpose is used again for a TMA box. BAD: the fence follows the writes of the
// transpose, but not its reads.
KERNEL scratch_becomes_a_box(const int* in, const __grid_constant__ TensorMap map, int* out) {
  __shared__ alignas(128) int tile[8][8];
  __shared__ uint64_t full;
  const int row = threadIdx.x / 8, column = threadIdx.x % 8;
  set_up(&full, 1);
  tile[row][column] = in[threadIdx.x];
  publish();
  const int transposed = tile[column][row];
  if (!BAD) PTX("fence.proxy.async");
  __syncthreads();
  if (threadIdx.x == 0) {
    arrive_expecting(&full, sizeof tile);
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, "
        "{%2, %2}], [%3];" ::"r"(shared_address(tile)),
        "l"(&map), "r"(8), "r"(shared_address(&full))
        : "memory");
  }
  wait(&full, 0);
  out[threadIdx.x] = transposed + tile[row][column];
}

// Sources in global memory.

// Rows are gathered in a workspace, and fetched as one. BAD: the fence is for shared memory.
KERNEL gathered_then_fetched(const int* in, const int* places, int* workspace, int* out) {
  __shared__ alignas(128) int tile[64];
  __shared__ uint64_t full;
  set_up(&full, 1);
  workspace[threadIdx.x] = in[places[threadIdx.x]];
  PTX("fence.proxy.async" EITHER(".global", ".shared::cta"));
  __syncthreads();
  if (threadIdx.x == 0) bulk_load(tile, workspace, sizeof tile, &full);
  wait(&full, 0);
  out[threadIdx.x] = tile[63 - threadIdx.x];
}

// Block 1 fetches what block 0 has computed. BAD: the flag orders only the generic proxy.
KERNEL fetched_from_another_block(const int* in, int* middle, int* ready, int* out) {
  __shared__ alignas(128) int tile[64];
  __shared__ uint64_t full;
  set_up(&full, 1);
  if (blockIdx.x == 0) {
    middle[threadIdx.x] = 3 * in[threadIdx.x];
    if (!BAD) PTX("fence.proxy.async");
    __syncthreads();
    if (threadIdx.x == 0) STORE("release.gpu", ready, 1);
    return;
  }
  if (threadIdx.x == 0) {
    AWAIT("acquire.gpu", ready, 1);
    if (!BAD) PTX("fence.proxy.async");
    bulk_load(tile, middle, sizeof tile, &full);
  }
  wait(&full, 0);
  out[threadIdx.x] = tile[threadIdx.x] + 1;
}
