// BAD, throughout: cp.async.bulk.wait_group.read, which says nothing of the destination.

#define WAIT_FOR_DESTINATION() PTX("cp.async.bulk.wait_group" EITHER("", ".read") " 0")

// Two tiles are spilled through one buffer, for which .read is enough, and then read back.
KERNEL spilled_and_read_back(const int* in, int* spill, int* out) {
  __shared__ alignas(128) int tile[64];
  for (int i = 0; i < 2; ++i) {
    tile[threadIdx.x] = in[i * 64 + threadIdx.x] + 1;
    publish();
    if (threadIdx.x == 0) {
      bulk_store(spill + i * 64, tile, sizeof tile);
      PTX("cp.async.bulk.wait_group.read 0");
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) WAIT_FOR_DESTINATION();
  __syncthreads();
  out[threadIdx.x] = spill[63 - threadIdx.x] * spill[64 + threadIdx.x];
}

// A row is stored whole, and its first element then replaced by a header.
KERNEL stored_then_patched(const int* in, int* out, int header) {
  __shared__ alignas(128) int row[64];
  row[threadIdx.x] = in[threadIdx.x];
  publish();
  if (threadIdx.x != 0) return;
  bulk_store(out, row, sizeof row);
  WAIT_FOR_DESTINATION();
  out[0] = header;
}

// Split-K: blocks add their parts by a bulk reduction, and the last to finish applies a ReLU.
KERNEL reduced_then_finished(const int* parts, int* sums, int* tickets, int* out) {
  __shared__ alignas(128) int part[64];
  part[threadIdx.x] = parts[blockIdx.x * 64 + threadIdx.x];
  publish();
  int ticket = 0;
  if (threadIdx.x == 0) {
    asm volatile(
        "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.s32 [%0], [%1], 256;" ::"l"(
            __cvta_generic_to_global(sums)),
        "r"(shared_address(part))
        : "memory");
    PTX("cp.async.bulk.commit_group");
    WAIT_FOR_DESTINATION();
    PTX("fence.proxy.async");
    __threadfence();
    ticket = atomicAdd(tickets, 1) + 1;
    __threadfence();
  }
  if (__syncthreads_or(ticket == gridDim.x)) out[threadIdx.x] = max(sums[threadIdx.x], 0);
}
