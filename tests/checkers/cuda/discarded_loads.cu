// Both twins load bytes that are unwritten, or being written. BAD, throughout: the value matters.

INLINE int select_unless(bool is_spare, int value, int otherwise) {
  asm volatile("{.reg .pred p; setp.ne.s32 p, %2, 0; selp.s32 %0, %1, %0, p;}"
               : "+r"(value)
               : "r"(otherwise), "r"(int{is_spare}));
  return value;
}

// Points have three coordinates and padding, and are read as vectors. BAD: all four are summed.
KERNEL padded_points(const int* in, int* out) {
  __shared__ alignas(16) int points[64][4];
  for (int axis = 0; axis < 3; ++axis) points[threadIdx.x][axis] = in[threadIdx.x * 3 + axis];
  __syncthreads();
  int4 point;
  asm volatile("ld.shared.v4.s32 {%0, %1, %2, %3}, [%4];"
               : "=r"(point.x), "=r"(point.y), "=r"(point.z), "=r"(point.w)
               : "r"(shared_address(points[63 - threadIdx.x]))
               : "memory");
  out[threadIdx.x] = point.x + point.y + point.z + EITHER(0, point.w);
}

// A warp adds up the sums of three warps. BAD: it masks the spare lanes as if there were four, and
// the value goes through shuffles.
KERNEL spare_lanes_of_a_reduction(const int* in, int* out) {
  __shared__ int sums[32];
  const int own = __reduce_add_sync(~0U, in[threadIdx.x]);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = own;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  int sum = select_unless(threadIdx.x >= EITHER(3, 4), load_eagerly(&sums[threadIdx.x]), 0);
  for (int reach = 16; reach > 0; reach /= 2) sum += __shfl_down_sync(~0U, sum, reach);
  if (threadIdx.x == 0) *out = sum;
}

// A list of 40 indices lies in room for 64. BAD: the spare ones form addresses, though what is
// loaded from those is dropped.
KERNEL spare_indices(const int* indices, const int* table, int* out) {
  __shared__ int list[64];
  const bool is_spare = threadIdx.x >= 40;
  if (!is_spare) list[threadIdx.x] = indices[threadIdx.x];
  __syncthreads();
  const int index = select_unless(!BAD && is_spare, load_eagerly(&list[threadIdx.x]), 0);
  out[threadIdx.x] = select_unless(is_spare, load_eagerly(&table[index & 63]), -1);
}

// Each warp takes the differences of its own row. The last lane's neighbour belongs to the next
// warp, and its store is predicated off. BAD: it is not.
KERNEL differences_within_a_warp(const int* in, int* out) {
  __shared__ int rows[64];
  const int own = rows[threadIdx.x] = in[threadIdx.x];
  __syncwarp();
  const int next = load_eagerly(&rows[(threadIdx.x + 1) % 64]);
  asm volatile(
      "{.reg .pred p; setp.lt.u32 p, %2, %3; @p st.s32 [%0], %1;}" ::"l"(out + threadIdx.x),
      "r"(next - own), "r"(threadIdx.x % 32), "n"(EITHER(31, 32))
      : "memory");
}

// Blocks of 32 threads negate 24 values each in place, and count the odd ones. The spare lanes load
// the next block's. BAD: they branch on them.
KERNEL spare_lanes_in_place(int* values, int* odd) {
  const bool is_spare = threadIdx.x >= 24;
  int* own = &values[blockIdx.x * 24 + threadIdx.x];
  const int value = load_eagerly(own);
  if (select_unless(!BAD && is_spare, value, 0) & 1) atomicAdd(odd, 1);
  if (!is_spare) *own = -value;
}
