// Registers that a wgmma uses, touched without the wait or the fence that it needs.

// A is squared in place between two MMAs. BAD: the first is only waited for afterwards.
KERNEL squared_in_place(const half* x, const half* first, const half* second, float* out) {
  __shared__ Operand<8> linear, quadratic;
  linear.fill(first);
  quadratic.fill(second);
  publish();
  // The registers are named, or the compiler would put the squares in fresh ones.
  PTX(".reg .b32 a<4>");
  Fragment a;
  a.load(x);
  asm volatile("mov.b32 a0, %0; mov.b32 a1, %1; mov.b32 a2, %2; mov.b32 a3, %3;" ::"r"(a.pairs[0]),
               "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]));
  Accumulator d;
  const auto start_product = [&](const Operand<8>& b) {
    d.fence();
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, {a0, a1, a2, a3}, %4, "
        "1, 1, 1, 0;"
        : "+f"(d.values[0]), "+f"(d.values[1]), "+f"(d.values[2]), "+f"(d.values[3])
        : "l"(b.descriptor())
        : "memory");
    PTX("wgmma.commit_group.sync.aligned");
  };
  start_product(linear);
  if (!BAD) d.wait();
  PTX("mul.f16x2 a0, a0, a0; mul.f16x2 a1, a1, a1; mul.f16x2 a2, a2, a2; mul.f16x2 a3, a3, a3");
  if (BAD) d.wait();
  start_product(quadratic);
  d.wait();
  d.store(out);
}

// Two fragments take turns, so one MMA may stay in flight. BAD: two do.
KERNEL alternating_fragments(const half* x, const half* y, float* out, int pairs) {
  __shared__ Operand<8> b;
  b.fill(y);
  publish();
  Accumulator d;
  d.pin();
#pragma unroll 1
  for (int pair = 0; pair < pairs; ++pair) {
    Fragment fragments[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      fragments[i].load(x + (2 * pair + i) * 1024);
      PTX("wgmma.fence.sync.aligned");
      d.add_product(fragments[i], b);
      PTX("wgmma.wait_group.sync.aligned " EITHER("1", "2"));
    }
  }
  d.wait();
  d.store(out);
}

// The accumulator starts from a bias. BAD: the fence precedes the loads of it.
KERNEL starts_from_a_bias(const half* x, const half* y, const float* bias, float* out) {
  __shared__ Operand<64> a;
  __shared__ Operand<8> b;
  a.fill(x);
  b.fill(y);
  publish();
  Accumulator d;
  if (BAD) PTX("wgmma.fence.sync.aligned");
  for (int i = 0; i < 4; ++i) d.values[i] = bias[own_column() + i % 2];
  EITHER(d.fence(), d.pin());
  d.add_product(a, b);
  d.wait();
  d.store(out);
}

// Scores become the A of a second MMA, as in attention. BAD: no fence follows their conversion.
KERNEL scores_stay_in_registers(const half* queries, const half* keys, const half* values,
                                float* out) {
  __shared__ Operand<64> q;
  __shared__ Operand<8> k[2], v;
  q.fill(queries);
  k[0].fill(keys);
  k[1].fill(keys + 128);
  v.fill(values);
  publish();
  Accumulator scores[2], d;
  d.pin();
  Fragment p;
#pragma unroll
  for (int i = 0; i < 2; ++i) scores[i].multiply(q, k[i]);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float* pair = &scores[i / 2].values[i % 2 * 2];
    asm volatile("cvt.rn.relu.f16x2.f32 %0, %2, %1;"
                 : "=r"(p.pairs[i])
                 : "f"(pair[0]), "f"(pair[1]));
  }
  if (!BAD) PTX("wgmma.fence.sync.aligned");
  d.add_product(p, v);
  d.wait();
  d.store(out);
}
