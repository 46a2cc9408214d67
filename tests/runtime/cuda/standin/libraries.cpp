// The functions of the driver and of cuBLAS that the engine calls, with the parameters of NVIDIA's headers.
#include <stddef.h>

typedef long long Number;
struct Handle { Number stream, workspace; };

extern "C" {

int init_status, device_count, driver_version;
int (*on_gemm)(const Number*);

void __ubsan_handle_type_mismatch_v1(void*, void*) { __builtin_trap(); }

int cuInit(unsigned) { return init_status; }
int cuDeviceGetCount(int* count) { return *count = device_count, 0; }
int cuDriverGetVersion(int* version) { return *version = driver_version, 0; }

int cublasCreate_v2(Handle** handle) { return *handle = new Handle{}, 0; }
int cublasSetStream_v2(Handle* handle, void* stream) { return *handle = {(Number)stream, 0}, 0; }
int cublasSetWorkspace_v2(Handle* handle, void* workspace, size_t) { return handle->workspace = (Number)workspace, 0; }

int cublasGemmStridedBatchedEx(Handle* handle, int transa, int transb, int m, int n, int k, const void* alpha,
                               const void* a, int a_type, int lda, Number a_step,
                               const void* b, int b_type, int ldb, Number b_step, const void* beta,
                               void* c, int c_type, int ldc, Number c_step, int count, int compute, int algorithm) {
    if (a_type || b_type || c_type || algorithm != -1 || *(const float*)alpha != 1 || *(const float*)beta != 0)
        return 15;  // CUBLAS_STATUS_NOT_SUPPORTED
    const Number call[] = {handle->stream, handle->workspace, compute, count, m, n, k, (Number)a, lda, a_step, transa,
                           (Number)b, ldb, b_step, transb, (Number)c, ldc, c_step, 0};
    return on_gemm(call);
}

int cublasGemmEx(Handle* handle, int transa, int transb, int m, int n, int k, const void* alpha,
                 const void* a, int a_type, int lda, const void* b, int b_type, int ldb, const void* beta,
                 void* c, int c_type, int ldc, int compute, int algorithm) {
    return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0,
                                      beta, c, c_type, ldc, 0, 1, compute, algorithm);
}
}
