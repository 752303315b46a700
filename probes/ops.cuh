// Instruction classes. Each is a dependence chain: step() consumes the previous step's
// result. Operands come from run-time values so that steps cannot be folded together.
#pragma once
#include "common.cuh"

// One instruction per step: x = f(x, a, b).
#define DEFINE_OP(Name, Type, reg, ptx)                                        \
  struct Name {                                                                \
    Type x, a, b;                                                              \
    __device__ void init(u32 seed, u32 one) {                                  \
      x = Type(seed), a = Type(one), b = Type(one + threadIdx.x);              \
    }                                                                          \
    __device__ void step() { asm volatile(ptx : "+" reg(x) : reg(a), reg(b)); } \
    __device__ u32 result() const { return u32(x); }                           \
  }

DEFINE_OP(Fadd, float, "f", "add.rn.f32 %0, %0, %2;");
DEFINE_OP(Ffma, float, "f", "fma.rn.f32 %0, %0, %1, %2;");
DEFINE_OP(Hfma2, u32, "r", "fma.rn.f16x2 %0, %0, %1, %2;");
DEFINE_OP(Imad, u32, "r", "mad.lo.u32 %0, %0, %1, %2;");
DEFINE_OP(Shf, u32, "r", "shf.l.wrap.b32 %0, %0, %2, %1;");
DEFINE_OP(Popc, u32, "r", "popc.b32 %0, %0;");
DEFINE_OP(Dadd, double, "d", "add.rn.f64 %0, %0, %2;");
DEFINE_OP(Dfma, double, "d", "fma.rn.f64 %0, %0, %1, %2;");
DEFINE_OP(Rsqrt, float, "f", "rsqrt.approx.ftz.f32 %0, %0;");
DEFINE_OP(Ex2, float, "f", "ex2.approx.ftz.f32 %0, %0;");
DEFINE_OP(F2i, u32, "r", "cvt.rzi.ftz.s32.f32 %0, %0;");
DEFINE_OP(I2f, u32, "r", "cvt.rn.f32.s32 %0, %0;");
DEFINE_OP(Shfl, u32, "r", "shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;");
#undef DEFINE_OP

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define SINCE_AMPERE(...) asm volatile(__VA_ARGS__)
#else
#define SINCE_AMPERE(...) __trap()
#endif

// Tensor-core step, accumulating a 16x8 tile in place from four A and two B registers.
#define DEFINE_MMA(Name, Type, reg, shape)                                                   \
  struct Name {                                                                              \
    Type d[4];                                                                               \
    u32 a, b;                                                                                \
    __device__ void init(u32 seed, u32 one) {                                                \
      for (int i = 0; i < 4; ++i) d[i] = Type(seed + i);                                     \
      a = one + threadIdx.x, b = one * threadIdx.x;                                          \
    }                                                                                        \
    __device__ void step() {                                                                 \
      SINCE_AMPERE("mma.sync.aligned." shape                                                 \
                   " {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%5,%5}, {%0,%1,%2,%3};"                  \
                   : "+" reg(d[0]), "+" reg(d[1]), "+" reg(d[2]), "+" reg(d[3])              \
                   : "r"(a), "r"(b));                                                        \
    }                                                                                        \
    __device__ u32 result() const { return u32(d[0] + d[1] + d[2] + d[3]); }                 \
  }

DEFINE_MMA(Hmma, float, "f", "m16n8k16.row.col.f32.f16.f16.f32");
DEFINE_MMA(HmmaTf32, float, "f", "m16n8k8.row.col.f32.tf32.tf32.f32");
DEFINE_MMA(Imma, int, "r", "m16n8k32.row.col.s32.s8.s8.s32");
#undef DEFINE_MMA

// The products of older cards: m16n8k8 on Turing, and four of m8n8k4 on Volta. Each has 1,024 multiply-adds.
struct HmmaOld {
  float d[8];
  u32 a, b;
  __device__ void init(u32 seed, u32 one) {
    for (int i = 0; i < 8; ++i) d[i] = float(seed + i);
    a = one + threadIdx.x, b = one * threadIdx.x;
  }
  __device__ void step() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 750
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%5}, {%0,%1,%2,%3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a), "r"(b));
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32 {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%8}, {%9,%9},"
                 " {%0,%1,%2,%3,%4,%5,%6,%7};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])
                 : "r"(a), "r"(b));
#else
    __trap();
#endif
  }
  __device__ u32 result() const { return u32(d[0] + d[1] + d[2] + d[3] + d[4] + d[5] + d[6] + d[7]); }
};

// Independent chains of one class, stepped round-robin.
template <class Op, int kChains>
struct Chains {
  Op op[kChains];

  __device__ explicit Chains(u32 one) {
#pragma unroll
    for (int c = 0; c < kChains; ++c) op[c].init(threadIdx.x + 5 * c + one, one);
  }

  // Issues iters * kBody steps in all.
  template <int kBody>
  __device__ void run(int iters) {
#pragma unroll 1
    for (int i = 0; i < iters; ++i) {
#pragma unroll
      for (int s = 0; s < kBody; ++s) op[s % kChains].step();
    }
  }

  __device__ u32 result() const {
    u32 sum = 0;
#pragma unroll
    for (int c = 0; c < kChains; ++c) sum += op[c].result();
    return sum;
  }
};
