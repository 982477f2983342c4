// Times a gigabyte of numbers from each of cuRAND's pseudorandom generators, in its default order and in its fastest,
// by the method of peers.py.
// nvcc -O3 curand.cu -lcurand -o curand && ./curand
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <curand.h>
#include <string>
#include <vector>

template <class Call> void measure(const char* name, const std::string& peer, Call call) {
    std::vector<double> times;
    for (int batch = 0; batch < 8; batch++) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < 10; i++) {
            if (call() != CURAND_STATUS_SUCCESS) std::abort();
        }
        if (cudaDeviceSynchronize() != cudaSuccess) std::abort();
        std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
        if (batch > 0) times.push_back(took.count() / 10);
    }
    std::sort(times.begin(), times.end());
    std::printf("{\"workload\": \"%s\", \"peer\": \"curand-%s\", \"us\": %.2f}\n", name, peer.c_str(), times[3]);
}

int main() {
    const size_t bytes = 1 << 30;
    void* out;
    if (cudaMalloc(&out, bytes) != cudaSuccess) std::abort();
    const std::pair<std::string, curandRngType_t> kinds[] = {
        {"xorwow", CURAND_RNG_PSEUDO_XORWOW},   {"mrg32k3a", CURAND_RNG_PSEUDO_MRG32K3A},
        {"mtgp32", CURAND_RNG_PSEUDO_MTGP32},   {"mt19937", CURAND_RNG_PSEUDO_MT19937},
        {"philox", CURAND_RNG_PSEUDO_PHILOX4_32_10},
    };
    for (const auto& [name, kind] : kinds) {
        for (bool is_dynamic : {false, true}) {
            curandGenerator_t random;
            if (curandCreateGenerator(&random, kind) != CURAND_STATUS_SUCCESS) std::abort();
            // MT19937 has no such order.
            if (!is_dynamic || curandSetGeneratorOrdering(random, CURAND_ORDERING_PSEUDO_DYNAMIC) == CURAND_STATUS_SUCCESS) {
                std::string peer = name + (is_dynamic ? "-dynamic" : "");
                measure("normal", peer, [&] { return curandGenerateNormal(random, (float*)out, bytes / 4, 0, 1); });
                measure("normal_f64", peer, [&] { return curandGenerateNormalDouble(random, (double*)out, bytes / 8, 0, 1); });
                measure("uniform", peer, [&] { return curandGenerateUniform(random, (float*)out, bytes / 4); });
            }
            curandDestroyGenerator(random);
        }
    }
}
