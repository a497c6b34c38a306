// CUB's collectives on `count` items, so that the last block's tile is partial. All are sound.
#include <cub/agent/single_pass_scan_operators.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

constexpr int kItems = 3;
constexpr int kTile = THREADS * kItems;
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)

using Load = cub::BlockLoad<int, THREADS, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
using Store = cub::BlockStore<int, THREADS, kItems, cub::BLOCK_STORE_WARP_TRANSPOSE>;

__device__ int valid_items(int count) { return min(count - int(blockIdx.x) * kTile, kTile); }

/// Loads the block's tile, has `work` change it, and stores it. The three share their memory.
template <class Storage, class Work>
__device__ void transform_tile(int* data, int count, int padding, Work work) {
  __shared__ union {
    Load::TempStorage load;
    Storage work;
    Store::TempStorage store;
  } storage;
  int items[kItems];
  Load(storage.load).Load(data + blockIdx.x * kTile, items, valid_items(count), padding);
  __syncthreads();
  work(storage.work, items);
  __syncthreads();
  Store(storage.store).Store(data + blockIdx.x * kTile, items, valid_items(count));
}

template <cub::BlockScanAlgorithm Algorithm>
__device__ void scan(int* data, int count) {
  using Scan = cub::BlockScan<int, THREADS, Algorithm>;
  transform_tile<typename Scan::TempStorage>(
      data, count, 0, [](auto& storage, auto& items) { Scan(storage).InclusiveSum(items, items); });
}

KERNEL scan_by_raking(int* data, int count) { scan<cub::BLOCK_SCAN_RAKING>(data, count); }
KERNEL scan_by_warps(int* data, int count) { scan<cub::BLOCK_SCAN_WARP_SCANS>(data, count); }

KERNEL radix_sort(int* data, int count) {
  using Sort = cub::BlockRadixSort<int, THREADS, kItems>;
  transform_tile<Sort::TempStorage>(data, count, INT_MAX,
                                    [](auto& storage, auto& items) { Sort(storage).Sort(items); });
}

KERNEL merge_sort(int* data, int count) {
  using Sort = cub::BlockMergeSort<int, THREADS, kItems>;
  transform_tile<Sort::TempStorage>(data, count, INT_MAX, [&](auto& storage, auto& items) {
    Sort(storage).Sort(items, cuda::std::less<>(), valid_items(count), INT_MAX);
  });
}

/// One item to a thread.
template <cub::BlockReduceAlgorithm Algorithm>
__device__ void reduce(const int* in, int* sums, int count) {
  using Reduce = cub::BlockReduce<int, THREADS, Algorithm>;
  __shared__ typename Reduce::TempStorage storage;
  const int first = blockIdx.x * THREADS, valid = min(count - first, THREADS);
  const int sum = Reduce(storage).Sum(threadIdx.x < valid ? in[first + threadIdx.x] : -1, valid);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

KERNEL reduce_by_raking(const int* in, int* sums, int count) {
  reduce<cub::BLOCK_REDUCE_RAKING>(in, sums, count);
}
KERNEL reduce_by_warps(const int* in, int* sums, int count) {
  reduce<cub::BLOCK_REDUCE_WARP_REDUCTIONS>(in, sums, count);
}

// Decoupled look-back. A tile's status and its sum are either one word, or words apart that a
// release and an acquire connect. The arrays have an element for each tile, and 32 more.

using Packed = cub::ScanTileState<int, true>;
using Apart = cub::ScanTileState<int, false>;

template <class State>
__device__ State state_in(void* statuses, int* partial, int* inclusive) {
  State state;
  if constexpr (cuda::std::is_same_v<State, Packed>) {
    state.d_tile_descriptors = static_cast<Packed::TxnWord*>(statuses);
  } else {
    state.d_tile_status = static_cast<Apart::StatusWord*>(statuses);
    state.d_tile_partial = partial;
    state.d_tile_inclusive = inclusive;
  }
  return state;
}

template <class State>
__device__ void look_back(State state, int* data, int count) {
  using Scan = cub::BlockScan<int, THREADS, cub::BLOCK_SCAN_WARP_SCANS>;
  using Prefix = cub::TilePrefixCallbackOp<int, cuda::std::plus<>, State>;
  __shared__ typename Prefix::TempStorage prefix_storage;
  transform_tile<Scan::TempStorage>(data, count, 0, [&](auto& storage, auto& items) {
    if (blockIdx.x == 0) {
      int total;
      Scan(storage).InclusiveSum(items, items, total);
      if (threadIdx.x == 0) state.SetInclusive(0, total);
    } else {
      Prefix prefix(state, prefix_storage, {}, blockIdx.x);
      Scan(storage).InclusiveSum(items, items, prefix);
    }
  });
}

#define LOOK_BACK(name, State)                                                                  \
  KERNEL reset_##name(void* statuses, int tiles) {                                              \
    state_in<State>(statuses, nullptr, nullptr).InitializeStatus(tiles);                        \
  }                                                                                             \
  KERNEL look_back_##name(void* statuses, int* partial, int* inclusive, int* data, int count) { \
    look_back(state_in<State>(statuses, partial, inclusive), data, count);                      \
  }

LOOK_BACK(packed, Packed)
LOOK_BACK(apart, Apart)
