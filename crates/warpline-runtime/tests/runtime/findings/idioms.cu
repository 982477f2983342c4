// Kernels as people write them, each once without its fault and once with it. They run in 8 blocks of 128
// threads, on 1,024 numbers in `in` and 4,096 zeros in `out`. A faulty one's name starts with its finding.
//
// idioms.ptx is this file compiled by NVRTC 12.9 with `-arch=compute_80 -lineinfo`.

#define T threadIdx.x
#define I (blockIdx.x * blockDim.x + threadIdx.x)
#define PAIR(finding, name)                                                                       \
    template <bool FAULT> __device__ __forceinline__ void name(const int* in, int* out);          \
    extern "C" __global__ void clean_##name(const int* in, int* out) { name<false>(in, out); }    \
    extern "C" __global__ void finding##_##name(const int* in, int* out) { name<true>(in, out); } \
    template <bool FAULT> __device__ __forceinline__ void name(const int* in, int* out)

PAIR(race, tree_reduction) {
    __shared__ int sums[128];
    sums[T] = in[I];
    __syncthreads();
#pragma unroll 1
    for (int half = 64; half > 0; half /= 2) {
        if (T < half) sums[T] += sums[T + half];
        if (!FAULT) __syncthreads();
    }
    if (T == 0) out[blockIdx.x] = sums[0];
}

PAIR(race, reused_tile) {
    __shared__ int tile[128];
    int sum = 0;
#pragma unroll 1
    for (int start = 0; start < 1024; start += 128) {
        tile[T] = in[start + T] > 2000;
        __syncthreads();
        sum += tile[127 - T];
        if (!FAULT) __syncthreads();
    }
    out[I] = sum;
}

PAIR(race, warp_synchronous) {
    __shared__ int storage[64];
    volatile int* sums = storage;
    if (T < 64) sums[T] = in[I];
    __syncthreads();
    if (T >= 32) return;
#pragma unroll 1
    for (int half = 32; half > 0; half /= 2) {
        int sum = sums[T] + sums[T + half];
        if (!FAULT) __syncwarp();
        sums[T] = sum;
        if (!FAULT) __syncwarp();
    }
    if (T == 0) out[blockIdx.x] = sums[0];
}

PAIR(race, half_warps) {
    __shared__ int tile[128];
    tile[T] = in[I];
    __syncwarp(T & 16 ? 0xffff0000 : 0xffff);
    out[I] = tile[T ^ (FAULT ? 16 : 8)];
}

PAIR(race, histogram) {
    __shared__ int bins[16];
    if (T < 16) bins[T] = 0;
    __syncthreads();
    atomicAdd(&bins[in[I] & 15], 1);
    if (!FAULT) __syncthreads();
    if (T < 16) atomicAdd(&out[T], bins[T]);
}

PAIR(race, in_place_stencil) {
    out[I] = in[I];
    __syncthreads();
    out[1024 + I] = out[FAULT ? (I + 1) % 1024 : I ^ 64];
}

PAIR(race, last_block) {
    __shared__ bool is_last;
    if (T == 0) {
        out[8 + blockIdx.x] = in[I];
        if (!FAULT) __threadfence();
        is_last = atomicInc((unsigned*)out, gridDim.x) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (is_last && T < 8) atomicAdd(&out[1], out[8 + T]);
    if (is_last && T == 0) out[0] = 0;
}

PAIR(race, spin_lock) {
    if (T % 50 != 0) return;
    while (atomicCAS(out, 0, 1) != 0) {}
    __threadfence();
    out[1] += in[I];
    FAULT ? __threadfence_block() : __threadfence();
    atomicExch(out, 0);
}

PAIR(race, look_back) {
    __shared__ int before;
    if (T == 0) {
        int ticket = atomicAdd(out, 1), sum = 0, *states = out + 16, *totals = out + 32, *prefixes = out + 48;
        totals[ticket] = in[ticket];
        asm volatile("st.release.gpu.b32 [%0], 1;" ::"l"(states + ticket) : "memory");
        for (int other = ticket - 1, state; other >= 0; other--) {
            do {
                if (FAULT) asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(state) : "l"(states + other) : "memory");
                else asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(state) : "l"(states + other) : "memory");
            } while (state == 0);
            sum += state == 2 ? prefixes[other] : totals[other];
            if (state == 2) break;
        }
        prefixes[ticket] = sum + in[ticket];
        asm volatile("st.release.gpu.b32 [%0], 2;" ::"l"(states + ticket) : "memory");
        before = sum;
    }
    __syncthreads();
    out[1024 + I] = before;
}

PAIR(race, grid_barrier) {
    out[1024 + I] = in[I];
    if (!FAULT) __syncthreads();
    if (T == 0) {
        __threadfence();
        atomicAdd(out, 1);
        while (*(volatile int*)out < gridDim.x) {}
        __threadfence();
    }
    __syncthreads();
    out[2048 + I] = out[2047 - I];
}

PAIR(race, block_scope) { FAULT ? atomicAdd_block(out, in[I]) : atomicAdd_block(out + blockIdx.x, in[I]); }

PAIR(race, pipeline) {
    __shared__ int stages[2][128];
    auto fetch = [&](int round) {
        unsigned to = __cvta_generic_to_shared(&stages[round % 2][T]);
        if (round < 8) asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(in + 128 * round + T) : "memory");
        asm volatile("cp.async.commit_group;" ::: "memory");
    };
    int sum = 0;
    fetch(0);
#pragma unroll 1
    for (int round = 0; round < 8; round++) {
        fetch(round + 1);
        asm volatile("cp.async.wait_group %0;" ::"n"(FAULT ? 2 : 1) : "memory");
        __syncthreads();
        sum += stages[round % 2][127 - T];
        __syncthreads();
    }
    out[I] = sum;
}

PAIR(race, producer_and_consumer) {
    __shared__ int handed[64];
    if (T < 64) {
        if (!FAULT) handed[T] = in[I];
        asm volatile("bar.arrive 1, 128;" ::: "memory");
        if (FAULT) handed[T] = in[I];
    } else {
        asm volatile("bar.sync 1, 128;" ::: "memory");
        out[I] = handed[127 - T];
    }
}

PAIR(race, memory_barrier) {
    __shared__ int tile[128];
    __shared__ unsigned long long object;
    unsigned at = __cvta_generic_to_shared(&object), is_done;
    unsigned long long phase;
    if (T == 0) asm volatile("mbarrier.init.shared.b64 [%0], 128;" ::"r"(at) : "memory");
    __syncthreads();
    if (!FAULT) tile[T] = in[I];
    asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(phase) : "r"(at) : "memory");
    if (FAULT) tile[T] = in[I];
    do {
        asm volatile("{ .reg .pred p; mbarrier.test_wait.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(is_done) : "r"(at), "l"(phase) : "memory");
    } while (!is_done);
    out[I] = tile[127 - T];
}

PAIR(bounds, halo) {
    __shared__ int tile[129], other[128];
    tile[T] = other[T] = in[I];
    if (T == 0) tile[128] = 0;
    __syncthreads();
    out[I] = tile[T + 1 + FAULT] + other[127 - T];
}

PAIR(bounds, local_table) {
    int table[8];
    for (int i = 0; i < 8; i++) table[i] = in[i] * T;
    out[I] = table[in[I] % (FAULT ? 9 : 8)];
}

PAIR(misaligned, packed_bytes) { out[I] = *(const int*)((const char*)in + (FAULT ? 3 : 4) * T); }

PAIR(uninitialized, accumulator) {
    __shared__ int total;
    if (T == 0 && !FAULT) total = 0;
    __syncthreads();
    atomicAdd(&total, in[I]);
    __syncthreads();
    if (T == 0) out[blockIdx.x] = total;
}

PAIR(uninitialized, warp_totals) {
    __shared__ int totals[32];
    if (T % 32 == 0) totals[T / 32] = in[I];
    __syncthreads();
    int sum = totals[T % 32];
    for (int half = FAULT ? 16 : 2; half > 0; half /= 2) sum += __shfl_down_sync(~0u, sum, half);
    if (T == 0) out[blockIdx.x] = sum;
}

PAIR(uninitialized, local_stack) {
    int stack[16], depth = 1 + in[I] % 8;
    for (int i = 0; i < depth; i++) stack[i] = in[i];
    out[I] = stack[FAULT ? depth : depth - 1];
}

struct __align__(16) Padded {
    char kind;
    short count;
    int value;
};

PAIR(uninitialized, padded_records) {
    __shared__ Padded records[128];
    records[T].kind = 1, records[T].value = in[I];
    if (!FAULT) records[T].count = 2;
    __syncthreads();
    Padded record = ((Padded*)out)[I / 2 + 512 * (I % 2)] = records[127 - T];
    if (record.count > 5) __trap();
}

PAIR(divergent, two_branches) {
    __shared__ int tile[128];
    if (T < 64) {
        tile[T] = in[I];
        if (FAULT) __syncthreads(), out[I] = tile[T + 64] / 3;
    } else {
        tile[T] = 7 / (1 + in[I]);
        if (FAULT) __syncthreads(), out[2 * I + 1024] = tile[T - 64];
    }
    if (!FAULT) __syncthreads(), out[I] = tile[T ^ 64];
}

PAIR(divergent, guarded_barrier) {
    __shared__ int tile[128];
    int value = 0;
    if (!FAULT && I >= 1000) return;
    if (I < 1000) {
        tile[T] = in[I];
        __syncthreads();
        value = tile[0];
    }
    out[I] = value;
}

PAIR(deadlock, full_mask) {
    int value = in[I];
    if (T % 32 < 16) value = __shfl_xor_sync(FAULT ? ~0u : 0xffff, value, 1);
    __syncthreads();
    out[I] = value;
}

PAIR(deadlock, lock_order) {
    if (T != 0 || blockIdx.x > 1) return;
    int first = FAULT ? blockIdx.x : 0;
    if (first == blockIdx.x) while (atomicCAS(out + first, 0, 1) != 0) {}
    atomicAdd(out + 2, 1);
    while (atomicAdd(out + 2, 0) < 2) {}
    if (first != blockIdx.x) while (atomicCAS(out + first, 0, 1) != 0) {}
    while (atomicCAS(out + 1 - first, 0, 1) != 0) {}
    atomicExch(out + 1 - first, 0), atomicExch(out + first, 0);
}

PAIR(endless, countdown) {
    int sum = 0;
#pragma unroll 1
    for (unsigned left = 2 * in[0] + FAULT; left != 0; left -= 2) sum += in[left % 1024];
    out[I] = sum;
}
