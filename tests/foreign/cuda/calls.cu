// What compilers make of C++ that cannot be inlined away.
#include <cassert>
#include <cstdio>

struct Shape {
  __device__ virtual long long measure(int scale) const = 0;
};
struct Square : Shape {
  int side;
  __device__ explicit Square(int length) : side(length) {}
  __device__ long long measure(int scale) const override { return 1LL * scale * side * side; }
};
struct Line : Shape {
  short length;
  __device__ explicit Line(int size) : length(size) {}
  __device__ long long measure(int scale) const override { return scale + length; }
};

struct Pair {
  long long low;
  char tag;
  long long high;
};

/// The nth Fibonacci number and the next.
__device__ __noinline__ Pair fibonacci(int n) {
  if (n == 0) return {0, 'f', 1};
  const Pair before = fibonacci(n - 1);
  return {before.high, before.tag, before.low + before.high};
}

__device__ __noinline__ long long measure(const Shape& shape, int scale) {
  return shape.measure(scale);
}

__constant__ const char* const kNames[] = {"zero", "one", "two"};

/// Two results for each thread.
extern "C" __global__ void dispatch(const int* in, long long* out) {
  const int x = in[threadIdx.x];
  const Square square(x);
  const Line line(x);
  out[2 * threadIdx.x] = measure(x % 2 == 0 ? static_cast<const Shape&>(square) : line, 3);
  out[2 * threadIdx.x + 1] = fibonacci(x % 12).low;
}

extern "C" __global__ void report(int limit) {
  printf("%-4s|%+03d|%#llx|%6.2f|%c|%g%%\n", kNames[threadIdx.x], int(threadIdx.x) - 1,
         1ULL << (40 + threadIdx.x), threadIdx.x / 3.0f, 'a' + threadIdx.x, 1e-7);
  assert(threadIdx.x < limit);
}
