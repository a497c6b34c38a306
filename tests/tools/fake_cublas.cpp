// The two column-major GEMMs of cuBLAS that `bench` calls, in f32, over the stand-in driver's
// memory, which is the host's.
#include <cstddef>

#pragma GCC visibility push(default)
extern "C" {

int cublasCreate_v2(void** handle) {
  static int the_handle;
  *handle = &the_handle;
  return 0;
}

int cublasDestroy_v2(void* /*handle*/) { return 0; }

int cublasGemmStridedBatchedEx(void* /*handle*/, int trans_a, int trans_b, int m, int n, int k,
                               const float* alpha, const float* a, int type_a, int lda,
                               long long stride_a, const float* b, int type_b, int ldb,
                               long long stride_b, const float* beta, float* c, int type_c, int ldc,
                               long long stride_c, int batch, int compute_type, int /*algorithm*/) {
  constexpr int kComputeInF32 = 68;
  constexpr int kNotSupported = 15;
  if (type_a != 0 || type_b != 0 || type_c != 0 || compute_type != kComputeInF32 || *beta != 0)
    return kNotSupported;
  for (int item = 0; item < batch; ++item, a += stride_a, b += stride_b, c += stride_c) {
    for (std::ptrdiff_t i = 0; i < m; ++i) {
      for (std::ptrdiff_t j = 0; j < n; ++j) {
        float sum = 0;
        for (std::ptrdiff_t l = 0; l < k; ++l)
          sum += a[trans_a != 0 ? l + i * lda : i + l * lda] *
                 b[trans_b != 0 ? j + l * ldb : l + j * ldb];
        c[i + j * ldc] = *alpha * sum;
      }
    }
  }
  return 0;
}

int cublasGemmEx(void* handle, int trans_a, int trans_b, int m, int n, int k, const float* alpha,
                 const float* a, int type_a, int lda, const float* b, int type_b, int ldb,
                 const float* beta, float* c, int type_c, int ldc, int compute_type,
                 int algorithm) {
  return cublasGemmStridedBatchedEx(handle, trans_a, trans_b, m, n, k, alpha, a, type_a, lda, 0, b,
                                    type_b, ldb, 0, beta, c, type_c, ldc, 0, 1, compute_type,
                                    algorithm);
}
}
#pragma GCC visibility pop
