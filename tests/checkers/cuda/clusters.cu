// A block that may exit while a peer still uses its shared memory. Each grid is one cluster.

// A stencil takes its halo from the next block. BAD: no barrier ends the kernel.
CLUSTER_KERNEL(2) halo_from_a_peer(const int* in, int* out) {
  __shared__ int row[64];
  const int rank = blockIdx.x % 2, own = blockIdx.x * 64 + threadIdx.x;
  row[threadIdx.x] = in[own];
  sync_cluster();
  const int next = threadIdx.x < 63 ? row[threadIdx.x + 1] : load_from(rank ^ 1, row);
  if (!BAD) PTX("barrier.cluster.arrive");
  out[own] = next - row[threadIdx.x];
  if (!BAD) PTX("barrier.cluster.wait");
}

// Split-K within a cluster. BAD: the others leave once their parts are ready.
CLUSTER_KERNEL(4) leader_gathers(const int* in, int* out) {
  __shared__ int part[64];
  part[threadIdx.x] = in[blockIdx.x * 64 + threadIdx.x];
  sync_cluster();
  if (blockIdx.x % 4 == 0) {
    int sum = 0;
    for (int rank = 0; rank < 4; ++rank) sum += load_from(rank, &part[threadIdx.x]);
    out[threadIdx.x] = sum;
  }
  if (!BAD) sync_cluster();
}

// Block 0 feeds block 1 through one stage. BAD: it does not wait for the stage's last release,
// which is an arrival in its own shared memory.
CLUSTER_KERNEL(2) producer_without_a_tail(const int* in, int* out) {
  constexpr int kSteps = 3;
  __shared__ int stage[32];
  __shared__ uint64_t full, empty;
  set_up(&full, 32);
  set_up(&empty, 32);
  sync_cluster();
  int sum = 0;
#pragma unroll 1
  for (int step = 0; step < kSteps; ++step) {
    if (blockIdx.x % 2 == 0) {
      store_to(1, &stage[threadIdx.x], in[step * 32 + threadIdx.x]);
      arrive_at(1, &full);
      if (!BAD || step + 1 < kSteps) WAIT("acquire.cluster", &empty, step & 1);
    } else {
      WAIT("acquire.cluster", &full, step & 1);
      sum += stage[31 - threadIdx.x];
      arrive_at(0, &empty);
    }
  }
  if (blockIdx.x % 2 == 1) out[threadIdx.x] = sum;
}
