// The peers of the examples' kernels: the same algorithms, tiles and launches in CUDA C, and cuBLAS
// for the tensor-core product. Prints the JSON lines of peers.py, by its method.
//
// build: nvcc -O3 -arch=native kernels.cu -lcublas -o kernels
// usage: kernels [WORKLOAD ...]
//
// The timed calls all write to one output. One more call, on a fresh output, is compared with the
// host's result in double precision.

#include <cublas_v2.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

// The kernels

__global__ void axpy(int n, float a, const float* __restrict__ x, float* __restrict__ y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

constexpr int TILE = 64, PATCH = 4, SIDE = TILE / PATCH, DEPTH = SIDE;

__global__ void __launch_bounds__(SIDE * SIDE)
matmul(int m, int n, int k, const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c) {
    __shared__ float a_slab[TILE][DEPTH], b_slab[DEPTH][TILE];
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE, y = threadIdx.y, x = threadIdx.x;

    float sums[PATCH][PATCH] = {};
    for (int start = 0; start < k; start += DEPTH) {
        for (int part = 0; part < PATCH; part++) {
            int row = part * SIDE + y, column = part * SIDE + x;
            a_slab[row][x] = top + row < m && start + x < k ? a[(top + row) * k + start + x] : 0.0f;
            b_slab[y][column] = start + y < k && left + column < n ? b[(start + y) * n + left + column] : 0.0f;
        }
        __syncthreads();
#pragma unroll
        for (int l = 0; l < DEPTH; l++)
            for (int i = 0; i < PATCH; i++)
                for (int j = 0; j < PATCH; j++) sums[i][j] += a_slab[y * PATCH + i][l] * b_slab[l][x * PATCH + j];
        __syncthreads();
    }

    for (int i = 0; i < PATCH; i++)
        for (int j = 0; j < PATCH; j++) {
            int row = top + y * PATCH + i, column = left + x * PATCH + j;
            if (row < m && column < n) c[row * n + column] = sums[i][j];
        }
}

constexpr int THREADS = 256, MOST_BLOCKS = 4096;

__device__ float warp_sum(float value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(~0u, value, distance);
    return value;
}

__global__ void reduction(int n, const float* __restrict__ values, float* __restrict__ total) {
    const float4* vectors = reinterpret_cast<const float4*>(values);
    int first = blockIdx.x * blockDim.x + threadIdx.x;
    float4 sums = {};
    for (int i = first; i < n / 4; i += gridDim.x * blockDim.x) {
        float4 v = vectors[i];
        sums.x += v.x, sums.y += v.y, sums.z += v.z, sums.w += v.w;
    }
    float sum = (sums.x + sums.y) + (sums.z + sums.w);
    if (first < n % 4) sum += values[n / 4 * 4 + first];

    __shared__ float warps[THREADS / 32];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x < 32) {
        sum = warp_sum(threadIdx.x < THREADS / 32 ? warps[threadIdx.x] : 0.0f);
        if (threadIdx.x == 0) atomicAdd(total, sum);
    }
}

constexpr int BINS = 256;

__global__ void histogram(int n, const uint8_t* __restrict__ bytes, unsigned* __restrict__ bins) {
    __shared__ unsigned counts[BINS];
    counts[threadIdx.x] = 0;
    __syncthreads();

    const uint4* vectors = reinterpret_cast<const uint4*>(bytes);
    int first = blockIdx.x * blockDim.x + threadIdx.x;
    for (int i = first; i < n / 16; i += gridDim.x * blockDim.x) {
        uint4 v = vectors[i];
        unsigned words[] = {v.x, v.y, v.z, v.w};
        for (unsigned word : words)
            for (int shift = 0; shift < 32; shift += 8) atomicAdd(&counts[word >> shift & 255], 1);
    }
    if (first < n % 16) atomicAdd(&counts[bytes[n / 16 * 16 + first]], 1);
    __syncthreads();

    atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

// A body is its position in x, y and z, and its mass in w.
__global__ void __launch_bounds__(THREADS)
nbody(int n, const float4* __restrict__ bodies, float softening_squared, float3* __restrict__ accelerations) {
    __shared__ float4 tile[THREADS];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 own = i < n ? bodies[i] : float4{};

    float3 acceleration = {};
    for (int start = 0; start < n; start += THREADS) {
        int j = start + threadIdx.x;
        tile[threadIdx.x] = j < n ? bodies[j] : float4{};
        __syncthreads();
#pragma unroll 16
        for (int slot = 0; slot < THREADS; slot++) {
            float4 other = tile[slot];
            float x = other.x - own.x, y = other.y - own.y, z = other.z - own.z;
            float inverse = rsqrtf(softening_squared + x * x + y * y + z * z);
            float strength = other.w * inverse * inverse * inverse;
            acceleration.x += x * strength, acceleration.y += y * strength, acceleration.z += z * strength;
        }
        __syncthreads();
    }
    if (i < n) accelerations[i] = acceleration;
}

constexpr int COLUMN = 16, ROWS = 4, COLUMNS = 64;

__global__ void
stencil(int depth, int height, int width, const float* __restrict__ old, float rate, float* __restrict__ next) {
    int y = blockIdx.y * blockDim.y + threadIdx.y, x = blockIdx.x * blockDim.x + threadIdx.x;
    if (y == 0 || y + 1 >= height || x == 0 || x + 1 >= width) return;
    int bottom = 1 + blockIdx.z * COLUMN, plane = height * width, at = bottom * plane + y * width + x;
    float below = old[at - plane], centre = old[at];
    for (int z = bottom; z < min(bottom + COLUMN, depth - 1); z++, at += plane) {
        float above = old[at + plane];
        float around = old[at - width] + old[at + width] + old[at - 1] + old[at + 1];
        next[at] = centre + rate * (around + below + above - 6.0f * centre);
        below = centre, centre = above;
    }
}

// The method

constexpr int M = 1 << 20;
// How many elements are checked of a result whose every element costs the host a long loop.
constexpr int SAMPLES = 1024;

const char* workload = "start-up";

void require(bool holds, const std::string& failure) {
    if (holds) return;
    std::fprintf(stderr, "%s: %s\n", workload, failure.c_str());
    std::exit(1);
}

void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }
void check(cublasStatus_t status) { require(status == CUBLAS_STATUS_SUCCESS, cublasGetStatusString(status)); }

// The tolerance is relative, or absolute where the expected value is below 1.
void expect_close(double value, double expected, double tolerance) {
    if (std::abs(value - expected) <= tolerance * std::max(std::abs(expected), 1.0)) return;
    require(false, std::to_string(value) + " should be " + std::to_string(expected));
}

int sample(int number, int count) { return number * 2654435761ull % count; }
int blocks(int count, int each) { return (count + each - 1) / each; }

// The finaliser of SplitMix64 (Steele, Lea and Flood).
__device__ uint64_t mix(uint64_t counter) {
    uint64_t bits = counter * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

__device__ void convert(float normal, float& to) { to = normal; }
__device__ void convert(float normal, __half& to) { to = __float2half(normal); }
__device__ void convert(float normal, uint8_t& to) { to = fminf(fmaxf(128 + 32 * normal, 0), 255); }

// Box and Muller's transform.
template <class T> __global__ void fill_normal(int n, T* values, uint64_t seed) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    uint64_t bits = mix(mix(seed) + i);
    float u = ((bits & 0xffffff) + 1) / 16777216.0f, v = ((bits >> 32 & 0xffffff) + 1) / 16777216.0f;
    if (i < n) convert(sqrtf(-2 * logf(u)) * cospif(2 * v), values[i]);
}

template <class T> struct Buffer {
    T* data;
    int count;

    explicit Buffer(int count) : count(count) { check(cudaMalloc(&data, count * sizeof(T))); }
    Buffer(int count, int seed) : Buffer(count) { randomise(seed); }
    Buffer(const Buffer&) = delete;
    ~Buffer() { cudaFree(data); }

    void randomise(int seed) { fill_normal<<<blocks(count, THREADS), THREADS>>>(count, data, seed); }
    // All ones make a NaN.
    void fill_bytes(int byte) { check(cudaMemset(data, byte, count * sizeof(T))); }

    std::vector<T> read() const {
        std::vector<T> host(count);
        check(cudaGetLastError());
        check(cudaMemcpy(host.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
        return host;
    }
};

// Times `call`, runs `verify`, and prints the line. `bytes` is 0 for a workload bound by arithmetic.
template <class Call, class Verify> void measure(const char* peer, double bytes, Call call, Verify verify) {
    auto batch = [&](int calls) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < calls; i++) call();
        check(cudaGetLastError());
        check(cudaDeviceSynchronize());
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / calls;
    };
    check(cudaDeviceSynchronize());
    double first = batch(1), times[7];
    batch(5);
    int calls = std::clamp(int(0.03 / batch(5)), 5, 2000);
    for (double& time : times) time = batch(calls);
    std::sort(times, times + 7);
    verify();

    std::printf(R"({"workload": "%s", "peer": "%s", "us": %.2f)", workload, peer, times[3] * 1e6);
    std::printf(R"(, "first_call_ms": %.1f)", first * 1e3);
    if (bytes > 0) std::printf(R"(, "gb_per_s": %.0f)", bytes / times[3] / 1e9);
    std::puts("}");
    std::fflush(stdout);
}

// The workloads

void run_axpy() {
    const int n = 128 * M;
    Buffer<float> x(n, 0), y(n, 1);
    auto call = [&] { axpy<<<blocks(n, THREADS), THREADS>>>(n, 0.75f, x.data, y.data); };
    measure("cuda-c", 12.0 * n, call, [&] {
        y.randomise(1);
        auto host_x = x.read(), before = y.read();
        call();
        auto after = y.read();
        for (int i = 0; i < n; i++) expect_close(after[i], 0.75 * host_x[i] + before[i], 1e-6);
    });
}

template <class T, class Multiply> void run_product(const char* peer, int n, double tolerance, Multiply multiply) {
    Buffer<T> a(n * n, 0), b(n * n, 1), c(n * n);
    auto call = [&] { multiply(a.data, b.data, c.data); };
    measure(peer, 0, call, [&] {
        c.fill_bytes(255);
        call();
        auto host_a = a.read(), host_b = b.read(), host_c = c.read();
        for (int number = 0; number < SAMPLES; number++) {
            int at = sample(number, n * n);
            double sum = 0;
            for (int k = 0; k < n; k++) sum += double(host_a[at / n * n + k]) * double(host_b[k * n + at % n]);
            // The terms cancel, so the error is measured against the size that such a sum typically has.
            expect_close(double(host_c[at]) / std::sqrt(n), sum / std::sqrt(n), tolerance);
        }
    });
}

void run_matmul() {
    const int n = 4096;
    run_product<float>("cuda-c", n, 3e-5, [&](const float* a, const float* b, float* c) {
        matmul<<<dim3(blocks(n, TILE), blocks(n, TILE)), dim3(SIDE, SIDE)>>>(n, n, n, a, b, c);
    });
}

void run_tensor_matmul() {
    const int n = 8192;
    const float one = 1, zero = 0;
    cublasHandle_t handle;
    check(cublasCreate(&handle));
    // cuBLAS is column-major, so it gets the factors in the other order.
    run_product<__half>("cublas", n, 1e-3, [&](const __half* a, const __half* b, __half* c) {
        check(cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, b, CUDA_R_16F, n, a, CUDA_R_16F, n,
                           &zero, c, CUDA_R_16F, n, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    });
    check(cublasDestroy(handle));
}

void run_reduction() {
    const int n = 256 * M;
    Buffer<float> x(n, 0), total(1, 1);
    auto call = [&] { reduction<<<std::min(blocks(n, 4 * THREADS), MOST_BLOCKS), THREADS>>>(n, x.data, total.data); };
    measure("cuda-c", 4.0 * n, call, [&] {
        total.fill_bytes(0);
        call();
        double sum = 0;
        for (float value : x.read()) sum += value;
        expect_close(total.read()[0] / std::sqrt(n), sum / std::sqrt(n), 1e-5);
    });
}

void run_histogram() {
    const int n = 512 * M;
    Buffer<uint8_t> bytes(n, 0);
    Buffer<unsigned> bins(BINS);
    auto call = [&] { histogram<<<std::min(blocks(n, 16 * BINS), MOST_BLOCKS), BINS>>>(n, bytes.data, bins.data); };
    measure("cuda-c", n, call, [&] {
        bins.fill_bytes(0);
        call();
        std::vector<unsigned> expected(BINS);
        for (uint8_t byte : bytes.read()) expected[byte]++;
        require(bins.read() == expected, "the counts are wrong");
    });
}

void run_nbody() {
    const int n = 131072;
    const float softening = 0.1f;
    auto host = Buffer<float>(4 * n, 0).read();
    for (int i = 0; i < n; i++) host[4 * i + 3] = std::abs(host[4 * i + 3]) / n;
    Buffer<float4> bodies(n);
    Buffer<float3> accelerations(n);
    check(cudaMemcpy(bodies.data, host.data(), n * sizeof(float4), cudaMemcpyHostToDevice));
    auto call = [&] { nbody<<<blocks(n, THREADS), THREADS>>>(n, bodies.data, softening * softening, accelerations.data); };
    measure("cuda-c", 0, call, [&] {
        accelerations.fill_bytes(255);
        call();
        auto result = accelerations.read();
        for (int number = 0; number < SAMPLES; number++) {
            int i = sample(number, n), axis = number % 3;
            double sum = 0;
            for (int j = 0; j < n; j++) {
                double offset[3], squared = softening * softening;
                for (int k = 0; k < 3; k++) offset[k] = host[4 * j + k] - host[4 * i + k], squared += offset[k] * offset[k];
                sum += host[4 * j + 3] * offset[axis] / (squared * std::sqrt(squared));
            }
            float value[] = {result[i].x, result[i].y, result[i].z};
            expect_close(value[axis], sum, 1e-5);
        }
    });
}

void run_stencil() {
    const int n = 512;
    Buffer<float> old(n * n * n, 0), next(n * n * n);
    dim3 grid(blocks(n, COLUMNS), blocks(n, ROWS), blocks(n - 2, COLUMN));
    auto call = [&] { stencil<<<grid, dim3(COLUMNS, ROWS)>>>(n, n, n, old.data, 0.125f, next.data); };
    measure("cuda-c", 8 * std::pow(n - 2, 3), call, [&] {
        next.randomise(0);
        call();
        auto before = old.read(), after = next.read();
        for (int at = 0; at < n * n * n; at++) {
            bool inside = true;
            for (int stride : {n * n, n, 1}) inside &= at / stride % n != 0 && at / stride % n != n - 1;
            double expected = (inside ? 0.25 : 1) * before[at];
            if (inside)
                for (int stride : {n * n, n, 1}) expected += 0.125 * before[at - stride] + 0.125 * before[at + stride];
            expect_close(after[at], expected, 1e-6);
        }
    });
}

int main(int count, char** arguments) {
    const std::pair<const char*, void (*)()> workloads[] = {
        {"kernel_axpy", run_axpy},
        {"kernel_matmul", run_matmul},
        {"kernel_reduction", run_reduction},
        {"kernel_histogram", run_histogram},
        {"kernel_nbody", run_nbody},
        {"kernel_stencil", run_stencil},
        {"kernel_tensor_matmul", run_tensor_matmul},
    };
    const std::vector<std::string> wanted(arguments + 1, arguments + count);
    for (auto [name, run] : workloads) {
        workload = name;
        if (wanted.empty() || std::count(wanted.begin(), wanted.end(), name)) run();
    }
}
