// CUB's collectives and device algorithms, all sound, in many configurations.
#include <cub/cub.cuh>

#if PART == 0

template <class T, int Threads, int Items, cub::BlockLoadAlgorithm Load,
          cub::BlockStoreAlgorithm Store, cub::BlockScanAlgorithm Scan,
          cub::BlockReduceAlgorithm Reduce>
__global__ void __launch_bounds__(Threads) scan(const T* in, T* out, int n) {
  using Loader = cub::BlockLoad<T, Threads, Items, Load>;
  using Storer = cub::BlockStore<T, Threads, Items, Store>;
  using Scanner = cub::BlockScan<T, Threads, Scan>;
  using Reducer = cub::BlockReduce<T, Threads, Reduce>;
  __shared__ union {
    typename Loader::TempStorage load;
    typename Storer::TempStorage store;
    typename Scanner::TempStorage scan;
    typename Reducer::TempStorage reduce;
  } s;
  for (int first = 0; first < n; first += Threads * Items) {
    T items[Items];
    Loader(s.load).Load(in + first, items, n - first, T{});
    __syncthreads();
    items[0] += Reducer(s.reduce).Sum(items);
    __syncthreads();
    Scanner(s.scan).InclusiveSum(items, items);
    __syncthreads();
    Storer(s.store).Store(out + first, items, n - first);
    __syncthreads();
  }
}

template <class Key, int Width, int Height, int Items, int Bits>
__global__ void __launch_bounds__(Width* Height) radix_sort(Key* keys, int* values) {
  using Sort = cub::BlockRadixSort<Key, Width, Items, int, Bits, true, cub::BLOCK_SCAN_WARP_SCANS,
                                   cudaSharedMemBankSizeFourByte, Height>;
  __shared__ typename Sort::TempStorage s;
  const int t = threadIdx.y * Width + threadIdx.x;
  Key own[Items];
  int theirs[Items];
  cub::LoadDirectBlocked(t, keys, own);
  cub::LoadDirectBlocked(t, values, theirs);
  Sort(s).SortBlockedToStriped(own, theirs);
  cub::StoreDirectStriped<Width * Height>(t, keys, own);
  cub::StoreDirectStriped<Width * Height>(t, values, theirs);
}

template <class Key, int Threads, int Items>
__global__ void __launch_bounds__(Threads) merge_sort(Key* keys) {
  using Sort = cub::BlockMergeSort<Key, Threads, Items>;
  using Steps = cub::BlockAdjacentDifference<Key, Threads>;
  using Runs = cub::BlockDiscontinuity<Key, Threads>;
  __shared__ typename Sort::TempStorage sort;
  __shared__ typename Steps::TempStorage steps;
  __shared__ typename Runs::TempStorage runs;
  Key own[Items];
  int heads[Items];
  cub::LoadDirectBlocked(threadIdx.x, keys, own);
  Sort(sort).Sort(own, cuda::std::less<>());
  Runs(runs).FlagHeads(heads, own, cuda::std::not_equal_to<>());
  Steps(steps).SubtractLeft(own, own, cuda::std::minus<>());
  own[0] += heads[0];
  cub::StoreDirectBlocked(threadIdx.x, keys, own);
}

template <int Threads, cub::BlockHistogramAlgorithm Algorithm>
__global__ void __launch_bounds__(Threads) histogram(const unsigned char* in, unsigned* out) {
  using Histogram = cub::BlockHistogram<unsigned char, Threads, 4, 256, Algorithm>;
  __shared__ typename Histogram::TempStorage s;
  __shared__ unsigned bins[256];
  unsigned char own[4];
  cub::LoadDirectStriped<Threads>(threadIdx.x, in, own);
  Histogram(s).Histogram(own, bins);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += Threads) out[i] = bins[i];
}

template <class T, int Lanes>
__global__ void __launch_bounds__(Lanes == 7 ? 7 : 128) warps(T* data, const int* ranks) {
  constexpr int kWarps = Lanes == 7 ? 1 : 128 / Lanes;
  __shared__ typename cub::WarpScan<T, Lanes>::TempStorage scan[kWarps];
  __shared__ typename cub::WarpReduce<T, Lanes>::TempStorage reduce[kWarps];
  const int warp = threadIdx.x / Lanes;
  T own[4];
  cub::LoadDirectBlocked(threadIdx.x, data, own);
  cub::WarpScan<T, Lanes>(scan[warp]).ExclusiveSum(own[0], own[0]);
  own[1] =
      cub::WarpReduce<T, Lanes>(reduce[warp]).HeadSegmentedSum(own[1], ranks[threadIdx.x] == 3);
  if constexpr (Lanes != 7) {
    __shared__ typename cub::WarpExchange<T, 4, Lanes>::TempStorage exchange[kWarps];
    __shared__ typename cub::WarpMergeSort<T, 4, Lanes>::TempStorage sort[kWarps];
    int to[4];
    cub::LoadDirectBlocked(threadIdx.x, ranks, to);
    cub::WarpExchange<T, 4, Lanes>(exchange[warp]).ScatterToStriped(own, to);
    cub::WarpMergeSort<T, 4, Lanes>(sort[warp]).Sort(own, cuda::std::less<>());
  }
  cub::StoreDirectBlocked(threadIdx.x, data, own);
}

using namespace cub;
const void* kernels[] = {
    (void*)scan<int, 128, 4, BLOCK_LOAD_WARP_TRANSPOSE, BLOCK_STORE_WARP_TRANSPOSE,
                BLOCK_SCAN_RAKING, BLOCK_REDUCE_RAKING>,
    (void*)scan<float, 256, 7, BLOCK_LOAD_TRANSPOSE, BLOCK_STORE_TRANSPOSE, BLOCK_SCAN_WARP_SCANS,
                BLOCK_REDUCE_WARP_REDUCTIONS>,
    (void*)scan<double, 96, 3, BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED,
                BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED, BLOCK_SCAN_RAKING_MEMOIZE,
                BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>,
    (void*)scan<short, 50, 8, BLOCK_LOAD_VECTORIZE, BLOCK_STORE_VECTORIZE, BLOCK_SCAN_RAKING,
                BLOCK_REDUCE_RAKING>,
    (void*)radix_sort<unsigned, 128, 1, 4, 4>,
    (void*)radix_sort<float, 16, 4, 3, 5>,
    (void*)merge_sort<int, 128, 4>,
    (void*)merge_sort<float, 64, 3>,
    (void*)histogram<128, BLOCK_HISTO_SORT>,
    (void*)histogram<192, BLOCK_HISTO_ATOMIC>,
    (void*)warps<int, 32>,
    (void*)warps<double, 8>,
    (void*)warps<float, 7>,
};

#elif PART == 1

void algorithms(void* scratch, size_t bytes, int* a, int* b, int* c, float* x, float* y, int n) {
  cub::DeviceReduce::Sum(scratch, bytes, x, y, n);
  cub::DeviceReduce::ReduceByKey(scratch, bytes, a, b, x, y, c, cuda::std::plus<>(), n);
  cub::DeviceSegmentedReduce::Max(scratch, bytes, x, y, n, a, b);
  cub::DeviceScan::InclusiveSum(scratch, bytes, a, b, n);
  cub::DeviceSelect::Flagged(scratch, bytes, x, a, y, c, n);
  cub::DeviceRunLengthEncode::Encode(scratch, bytes, a, b, c, c, n);
  cub::DeviceHistogram::HistogramEven(scratch, bytes, x, a, 65, 0.f, 1.f, n);
}

#else

void sorts(void* scratch, size_t bytes, int* a, int* b, float* x, float* y, int n) {
  cub::DeviceRadixSort::SortPairs(scratch, bytes, a, b, x, y, n);
  cub::DeviceMergeSort::SortKeys(scratch, bytes, x, n, cuda::std::less<>());
}

#endif
