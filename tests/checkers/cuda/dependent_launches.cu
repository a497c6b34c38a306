// Kernels for programmatic dependent launches, of 64 threads to a block. No kernel writes
// `constants`, so any may read those before its wait.

INLINE int own_index() { return blockIdx.x * 64 + threadIdx.x; }
INLINE void let_dependents_start() { PTX("griddepcontrol.launch_dependents"); }
INLINE void wait_for_earlier_grid() { PTX("griddepcontrol.wait"); }

KERNEL scale(const int* constants, const int* in, int* out) {
  const int factor = constants[threadIdx.x];
  let_dependents_start();
  wait_for_earlier_grid();
  out[own_index()] = factor * in[own_index()];
}

// Its input is from two kernels back, and it counts on the one between to have waited for that.
KERNEL adds_bias_early(const int* constants, const int* in, int* out) {
  const int sum = load_eagerly(&in[own_index()]) + constants[threadIdx.x];
  wait_for_earlier_grid();
  out[own_index()] = sum;
}

// BAD: the input is prefetched along with the constants.
KERNEL prefetches_its_input(const int* constants, const int* in, int* out) {
  __shared__ int bias[64], tile[64];
  copy_word_async(&bias[threadIdx.x], &constants[threadIdx.x]);
  if (!BAD) wait_for_earlier_grid();
  copy_word_async(&tile[threadIdx.x], &in[own_index()]);
  if (BAD) wait_for_earlier_grid();
  PTX("cp.async.wait_all");
  out[own_index()] = tile[threadIdx.x] + bias[threadIdx.x];
}

// BAD: only the first warp waits, and no barrier holds the other back.
KERNEL waits_in_one_warp(const int* constants, const int* in, int* out) {
  const int bias = constants[threadIdx.x];
  if (!BAD || threadIdx.x < 32) wait_for_earlier_grid();
  out[own_index()] = in[own_index()] + bias;
}

// Its output is the buffer that the earlier kernel reads. BAD: it starts that off before the wait.
KERNEL initialises_its_output(const int* constants, const int* in, int* out) {
  const int bias = constants[threadIdx.x];
  if (!BAD) wait_for_earlier_grid();
  out[own_index()] = bias;
  if (BAD) wait_for_earlier_grid();
  atomicAdd(&out[own_index()], in[own_index()]);
}

// It needs nothing of the kernel before it. BAD: so it lets the next start before it waits.
KERNEL independent(const int* constants, int* out) {
  if (BAD) let_dependents_start();
  out[own_index()] = -constants[threadIdx.x];
  wait_for_earlier_grid();
  let_dependents_start();
}
