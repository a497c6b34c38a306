// The algorithms of textbook.cpp, for PoCL and Oclgrind.
#define TILE 16
#define BLOCK 256

kernel void tiled_sgemm(global float* c, global const float* a, global const float* b, int n) {
  local float a_tile[TILE][TILE];
  local float b_tile[TILE][TILE];
  const int x = get_local_id(0), y = get_local_id(1);
  const int row = get_global_id(1), col = get_global_id(0);

  float sum = 0;
  for (int first = 0; first < n; first += TILE) {
    a_tile[y][x] = a[row * n + first + x];
    b_tile[y][x] = b[(first + y) * n + col];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[row * n + col] = sum;
}

float reduce(local float* tree, float own, bool is_sum) {
  const int node = get_local_id(0);
  tree[node] = own;
  barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
  for (int span = BLOCK / 2; span > 0; span /= 2) {
    if (node < span)
      tree[node] = is_sum ? tree[node] + tree[node + span] : fmax(tree[node], tree[node + span]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  return tree[0];
}

kernel void softmax(global float* y, global const float* x, int cols) {
  local float peaks[BLOCK];
  local float sums[BLOCK];
  const int first = get_local_id(0);
  y += get_group_id(0) * cols;
  x += get_group_id(0) * cols;

  float peak = -INFINITY;
  for (int col = first; col < cols; col += BLOCK) peak = fmax(peak, x[col]);
  peak = reduce(peaks, peak, false);
  float sum = 0;
  for (int col = first; col < cols; col += BLOCK) sum += native_exp(x[col] - peak);
  const float scale = 1 / reduce(sums, sum, true);
  for (int col = first; col < cols; col += BLOCK) y[col] = native_exp(x[col] - peak) * scale;
}

kernel void bias_gelu(global float* y, global const float* x, global const float* bias, int cols) {
  const int col = get_global_id(0);
  const int at = get_global_id(1) * cols + col;
  const float v = x[at] + bias[col];
  y[at] = v / (1 + native_exp(v * (v * v * -0.07135482f - 1.5957691f)));
}
