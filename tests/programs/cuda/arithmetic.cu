// Every arithmetic operation, on edge values, against the host's result.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <cfenv>
#include <limits>
#include <type_traits>

#include "check.cuh"

constexpr int kEdges = 20, kCases = kEdges * kEdges;
__constant__ u64 operands[kCases][3];

template <class T>
T edge(int i) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_floating_point_v<T>) {
    const T values[kEdges] = {0, -T(0), 1, -1, T(0.5), T(2.5), T(-3.5), T(1) / 3, T(-1e-3), T(65520), T(1e10), T(-4e18),
                              T(6e-8), 1 + Limits::epsilon(), Limits::min(), -Limits::denorm_min() * 5, Limits::max(),
                              Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()};
    return values[i];
  } else {
    const u64 top = 1ull << (8 * sizeof(T) - 1);
    const u64 values[kEdges] = {0, 1, 2, 7, 31, 32, 33, 63, ~0ull, ~4ull, top, top - 1, top + 1, 0xffffffff, 0x100008000,
                                0x123456789abcdef1, 0xfedcba9876543210, 0x80ff7f0103c00bc0, 0x7c007bff00017e00, 0x3c00c500};
    return T(values[i]);
  }
}

// With `uniform`, all lanes have the same operands, which invites the uniform datapath.
template <class T, class R, bool uniform, class F>
__global__ void apply(R* out, F f) {
  const int i = uniform ? blockIdx.x * 7 : threadIdx.x;
  out[i] = f(bits<T>(operands[i][0]), bits<T>(operands[i][1]), bits<T>(operands[i][2]));
}

template <class R>
bool agree(R ours, R host, double tolerance) {
  if constexpr (std::is_floating_point_v<R>) {
    if (std::isnan(ours) || std::isnan(host)) return std::isnan(ours) && std::isnan(host);
    if (tolerance > 0 && (ours == host || std::fabs(ours - host) <= tolerance * std::fabs(host) + 1e-37)) return true;
  }
  return bits<u64>(ours) == bits<u64>(host);
}

template <class T, class R, class Device>
void compare(const char* name, double tolerance, Device device, R (*host)(T, T, T)) {
  static R* out = managed<R>(kCases);
  static u64 values[kCases][3];
  for (int i = 0; i < kCases; ++i) {
    const int picks[3] = {i % kEdges, i / kEdges, (i * 7 + i / kEdges) % kEdges};
    for (int k = 0; k < 3; ++k) values[i][k] = bits<u64>(edge<T>(picks[k]));
  }
  cudaMemcpyToSymbol(operands, values, sizeof values);
  for (int step : {1, 7}) {
    if (step == 1) apply<T, R, false><<<1, kCases>>>(out, device);
    else apply<T, R, true><<<(kCases + 6) / 7, 1>>>(out, device);
    FINISH();
    for (int i = 0, before = failures; i < kCases && failures < before + 2; i += step) {
      const R expected = host(bits<T>(values[i][0]), bits<T>(values[i][1]), bits<T>(values[i][2]));
      EXPECT(agree(out[i], expected, tolerance), "%s (step %d) of %llx %llx %llx is %llx, not %llx", name, step,
             values[i][0], values[i][1], values[i][2], bits<u64>(out[i]), bits<u64>(expected));
    }
  }
}

#define NEAR(T, R, tolerance, ours, host) \
  compare<T, R>(#ours, tolerance, [] __device__(T a, T b, T c) -> R { return ours; }, [](T a, T b, T c) -> R { return host; })
#define PAIR(T, R, ours, host) NEAR(T, R, 0, ours, host)
#define SAME(T, both) PAIR(T, T, both, both)

#define PTX(name, text)                                                 \
  __device__ u32 name(u32 a, u32 b, u32 c) {                            \
    u32 d;                                                              \
    asm(text : "=r"(d) : "r"(a), "r"(b), "r"(c));                       \
    return d;                                                           \
  }
PTX(lop3, "lop3.b32 %0, %1, %2, %3, 0x69;")
PTX(prmt, "prmt.b32 %0, %1, %2, %3;")
PTX(prmt_forward, "prmt.b32.f4e %0, %1, %2, %3;")
PTX(bfe, "bfe.s32 %0, %1, %2, %3;")
PTX(bfi, "bfi.b32 %0, %1, %2, %3, 5;")
PTX(bmsk, "bmsk.clamp.b32 %0, %1, %2;")
PTX(szext, "szext.clamp.s32 %0, %1, %2;")
PTX(bfind, "bfind.s32 %0, %1;")
PTX(shr, "shr.s32 %0, %1, %2;")
PTX(shl, "shl.b32 %0, %1, %2;")
PTX(pack, "cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;")
PTX(saturate, "cvt.sat.s8.s32 %0, %1;")

template <class F>
u32 each(int width, F f) {
  u32 result = 0;
  for (int at = 0; at < 32; at += width) result |= (u32(f(at)) & ((1u << width) - 1)) << at;
  return result;
}

u64 reversed(u64 x, int width) { return width == 0 ? 0 : (x & 1) << (width - 1) | reversed(x >> 1, width - 1); }
int dot(u32 a, u32 b, bool sign) {
  return !a ? 0 : (sign ? int8_t(a) * int8_t(b) : u8(a) * u8(b)) + dot(a >> 8, b >> 8, sign);
}

void integers() {
  SAME(u32, a + b - c);
  SAME(u32, a * b + c);
  SAME(u32, (a << 3) + b);
  SAME(u32, (a >> 5) + b);
  SAME(u32, -a - b + 9);
  SAME(u32, (a & ~b) | (c ^ a));
  SAME(u32, b ? a / b + a % b : 0);
  SAME(i32, b && b != -1 ? a / b ^ a % b : 0);
  SAME(i32, a / 7 ^ b / 8);
  SAME(i32, a < b ? (b <= c ? 1 : 2) : (u32(a) >= u32(c) || a == b ? 3 : 4));
  SAME(i32, int8_t(a) * int16_t(b) + u8(c >> 8));
  SAME(u64, a + b - c);
  SAME(u64, a - b);
  SAME(u64, a * b + c);
  SAME(u64, (a << 4) + b);
  SAME(u64, a + 8 * u64(i64(i32(b))));
  SAME(u64, c - 8 * a);
  SAME(u64, u64(u32(a)) * u32(b) + u64(i64(i32(a)) * i32(c)));
  SAME(u64, a << (b & 63) ^ a >> (c & 63));
  SAME(i64, a >> (b & 63));
  SAME(u64, b ? a / b + a % b : 0);
  SAME(i64, b && b != -1 ? a / b ^ a % b : 0);
  SAME(i64, (a < b) + 2 * (u64(a) <= u64(c)) + 4 * (b == c) + 8 * (a != c) + 16 * (a >= c));
  SAME(u64, a > b ? c : a);
  PAIR(i64, i64, min(a, b) ^ max(u64(a), u64(c)), std::min(a, b) ^ std::max(u64(a), u64(c)));
  PAIR(i32, i32, min(min(a, b), c) ^ max(u32(a), u32(b)), std::min({a, b, c}) ^ std::max(u32(a), u32(b)));
  PAIR(i32, i32, __viaddmax_s32_relu(a >> 1, b >> 1, c), std::max({(a >> 1) + (b >> 1), c, 0}));
  PAIR(u32, u32, __vimax3_s16x2(a, b, c), each(16, [=](int at) { return std::max({int16_t(a >> at), int16_t(b >> at), int16_t(c >> at)}); }));
  PAIR(i32, u32, abs(a), a < 0 ? -u32(a) : a);
  PAIR(u32, u32, __umulhi(a, b) + c, (u64(a) * b >> 32) + c);
  PAIR(i32, i32, __mulhi(a, b), i64(a) * b >> 32);
  PAIR(u64, u64, __umul64hi(a, b), (unsigned __int128)a * b >> 64);
  PAIR(i64, i64, __mul64hi(a, b), __int128(a) * b >> 64);
  PAIR(u32, u32, __umul24(a, b), (a & 0xffffff) * (b & 0xffffff));
  PAIR(u32, u32, __usad(a, b, c), (a > b ? a - b : b - a) + c);
  PAIR(u64, i32, __popcll(a) + 64 * __clzll(b), __builtin_popcountll(a) + 64 * (b ? __builtin_clzll(b) : 64));
  PAIR(i32, i32, __ffs(a), __builtin_ffs(a));
  PAIR(u64, u64, __brevll(a), reversed(a, 64));
  PAIR(u32, u32, __funnelshift_l(a, b, c), (u64(b) << 32 | a) << (c & 31) >> 32);
  PAIR(u32, u32, __funnelshift_rc(a, b, c), (u64(b) << 32 | a) >> std::min(c, 32u));
  PAIR(u32, u32, __dp4a(a, b, c) ^ __dp4a(i32(a), i32(b), 5), (dot(a, b, false) + c) ^ (dot(a, b, true) + 5));
  PAIR(u32, u32, __dp2a_hi(a, b, c), u32(u16(a)) * u8(b >> 16) + (a >> 16) * (b >> 24) + c);
  PAIR(u32, u32, __vabsdiffu4(a, b), each(8, [=](int at) { return abs(u8(a >> at) - u8(b >> at)); }));
  PAIR(u32, u32, __vsadu4(a, b), dot(each(8, [=](int at) { return abs(u8(a >> at) - u8(b >> at)); }), 0x01010101, false));
  PAIR(u32, u32, __vadd2(a, b), each(16, [=](int at) { return (a >> at) + (b >> at); }));
  PAIR(u32, u32, __vadd4(a, b), each(8, [=](int at) { return (a >> at) + (b >> at); }));
  PAIR(u32, u32, __vmaxu4(a, b), each(8, [=](int at) { return std::max(u8(a >> at), u8(b >> at)); }));
  PAIR(u32, u32, lop3(a, b, c), ~(a ^ b ^ c));
  PAIR(u32, u32, prmt(a, b, c), each(8, [=](int at) {
         const int8_t byte = (u64(b) << 32 | a) >> 8 * (c >> at / 2 & 7);
         return c >> at / 2 & 8 ? byte >> 7 : byte;
       }));
  PAIR(u32, u32, prmt_forward(a, b, c), (u64(b) << 32 | a) >> 8 * (c & 3));
  PAIR(u32, u32, bfe(a, b & 15, 1 + (c & 15)), i32(a << (31 - (b & 15) - (c & 15))) >> (31 - (c & 15)));
  PAIR(u32, u32, bfi(a, b, c & 31), (b & ~(31u << (c & 31))) | (a & 31) << (c & 31));
  PAIR(u32, u32, bmsk(a, b, 0), a > 31 ? 0 : ((1ull << std::min(b, 32u)) - 1) << a);
  PAIR(u32, u32, szext(a, b, 0), b == 0 ? 0 : b > 31 ? a : i32(a << (32 - b)) >> (32 - b));
  PAIR(i32, i32, bfind(a, 0, 0), a == 0 || a == -1 ? -1 : 31 - __builtin_clz(a < 0 ? ~a : a));
  PAIR(u32, u32, shr(a, b, 0) ^ shl(a, c, 0), u32(i32(a) >> std::min(b, 31u)) ^ (c > 31 ? 0 : a << c));
  PAIR(i32, u32, pack(a, b, c), u32(c) << 16 | std::clamp(a, 0, 255) << 8 | std::clamp(b, 0, 255));
  PAIR(i32, int8_t, saturate(a, 0, 0), std::clamp(a, -128, 127));
}

// The host's result in a rounding mode. `volatile` keeps the operation between the two switches.
#define ROUNDED(mode, T, expression) \
  ([](auto x, auto y, auto z) { fesetround(mode); volatile auto a = x, b = y, c = z; volatile T r = expression; fesetround(FE_TONEAREST); return T(r); }(a, b, c))

// As PTX converts: NaN gives 0, or the top bit where either type has 64 bits.
template <class I, class T>
I whole(T x) {
  using Limits = std::numeric_limits<I>;
  if (std::isnan(x)) return sizeof(I) == 8 || sizeof(T) == 8 ? I(1ull << (8 * sizeof(I) - 1)) : 0;
  return x <= T(Limits::min()) ? Limits::min() : x >= T(Limits::max()) ? Limits::max() : I(x);
}

#define DIRECTED(suffix, mode, round)                                                                    \
  PAIR(float, float, __fadd_##suffix(a, b), ROUNDED(mode, float, a + b));                                \
  PAIR(float, float, __fmul_##suffix(a, b), ROUNDED(mode, float, a * b));                                \
  PAIR(float, float, __fmaf_##suffix(a, b, c), ROUNDED(mode, float, fmaf(a, b, c)));                     \
  PAIR(float, float, __fdiv_##suffix(a, b), ROUNDED(mode, float, a / b));                                \
  PAIR(double, double, __dadd_##suffix(a, b), ROUNDED(mode, double, a + b));                             \
  PAIR(double, double, __dmul_##suffix(a, b), ROUNDED(mode, double, a * b));                             \
  PAIR(double, double, __fma_##suffix(a, b, c), ROUNDED(mode, double, fma(a, b, c)));                    \
  PAIR(double, float, __double2float_##suffix(a), ROUNDED(mode, float, float(a)));                       \
  PAIR(i32, float, __int2float_##suffix(a), ROUNDED(mode, float, float(a)));                             \
  PAIR(i64, double, __ll2double_##suffix(a), ROUNDED(mode, double, double(a)));                          \
  PAIR(float, i32, __float2int_##suffix(a), whole<i32>(round(a)));                                       \
  PAIR(double, u64, __double2ull_##suffix(a), whole<u64>(round(a)));                                     \
  PAIR(float, float, round(a), round(a));                                                                \
  PAIR(double, double, round(a), round(a))

// The lesser, as PTX defines it: a NaN gives way, and -0 is below +0.
template <class T>
T least(T a, T b) { return a == b ? (std::signbit(a) ? a : b) : std::fmin(a, b); }
float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.f, x) : x; }
PTX(fma_flushed, "{ .reg .f32 a, b, c, d; mov.b32 a, %1; mov.b32 b, %2; mov.b32 c, %3; fma.rn.ftz.f32 d, a, b, c; mov.b32 %0, d; }")

void floats() {
  DIRECTED(rn, FE_TONEAREST, rint);
  DIRECTED(rz, FE_TOWARDZERO, trunc);
  DIRECTED(ru, FE_UPWARD, ceil);
  DIRECTED(rd, FE_DOWNWARD, floor);
  SAME(float, -fabsf(a) - b);
  SAME(float, a * 0.3f);
  SAME(float, sqrtf(a));
  SAME(float, 1 / a);
  SAME(double, -fabs(a) - b);
  SAME(double, a * 0.3);
  SAME(double, a / b);
  SAME(double, sqrt(a));
  SAME(float, (a < b) + 2 * !(a >= c) + 4 * (b != c) + 8 * (a == c && b > 1) + 16 * (a != a));
  SAME(double, (a < b) + 2 * !(a >= c) + 4 * (b != c) + 8 * (a == c && b > 1) + 16 * (a != a));
  SAME(float, a > b ? 1.f : 0.f);
  SAME(float, a > b ? -c : 2.5f);
  PAIR(float, float, fminf(a, b), least(a, b));
  PAIR(float, float, fmaxf(fmaxf(a, b), c), -least(least(-a, -b), -c));
  PAIR(double, double, fmin(a, b), least(a, b));
  PAIR(double, double, fmax(a, b), -least(-a, -b));
  PAIR(float, float, __saturatef(a + b), a + b > 0 ? std::min(a + b, 1.f) : 0);
  PAIR(float, float, bits<float>(fma_flushed(bits<u32>(a), bits<u32>(b), bits<u32>(c))), flushed(fmaf(flushed(a), flushed(b), flushed(c))));
  PAIR(float, double, a, a);
  PAIR(u32, float, a, a);
  PAIR(u64, float, a, a);
  PAIR(u32, float, float(u8(a >> 8)) + float(int16_t(b >> 16)), float(u8(a >> 8)) + float(int16_t(b >> 16)));
  PAIR(i32, double, a, a);
  PAIR(float, u32, __float2uint_rz(a), whole<u32>(a));
  PAIR(float, i64, __float2ll_rz(a), whole<i64>(a));
  PAIR(double, i32, __double2int_rz(a), whole<i32>(a));
#define LIBRARY(both) NEAR(float, float, 2e-6, both, both); NEAR(double, double, 4e-15, both, both)
  LIBRARY(exp(a)); LIBRARY(log(a)); LIBRARY(sin(a)); LIBRARY(cos(a)); LIBRARY(pow(a, b)); LIBRARY(tanh(a));
  LIBRARY(atan2(a, b)); LIBRARY(erf(a)); LIBRARY(cbrt(a)); LIBRARY(fmod(a, b));
  NEAR(float, float, 1e-6, rsqrtf(a), 1 / sqrt(double(a)));
  NEAR(double, double, 1e-15, rsqrt(a), 1 / sqrtl(a));
  NEAR(i32, float, 1e-5, __sinf(a % 3) + __cosf(b % 4) + __expf(c % 5), sinf(a % 3) + cosf(b % 4) + expf(c % 5));
}

// CUDA's headers compute the same operations on the host, in software.
#define H(x) bits<__half2>(x)
#define B(x) bits<__nv_bfloat162>(x)
template <class T>
__host__ __device__ u32 plain(T pair) {
  return (__hisnan(pair.x) ? 0x7fff : bits<u16>(pair.x)) | u32(__hisnan(pair.y) ? 0x7fff : bits<u16>(pair.y)) << 16;
}
__half fused(__half a, __half b, __half c) { return __double2half(fma(double(float(a)), double(float(b)), double(float(c)))); }

void halves() {
  SAME(u32, plain(__hadd2(H(a), H(b))));
  SAME(u32, plain(__hsub2(__habs2(H(a)), __lowhigh2highlow(H(b)))));
  SAME(u32, plain(__hmul2(H(a), __high2half2(H(b)))));
  SAME(u32, plain(__hmul2(H(a), __floats2half2_rn(0.5f, -3.f))));
  SAME(u32, plain(__hadd2_sat(H(a), H(b))));
  PAIR(u32, u32, plain(__hfma2(H(a), H(b), H(c))), plain(__half2(fused(H(a).x, H(b).x, H(c).x), fused(H(a).y, H(b).y, H(c).y))));
  SAME(u32, plain(__hmax2(H(a), H(b))));
  SAME(u32, plain(__hmin2_nan(H(a), H(b))));
  SAME(u32, plain(__hlt2(H(a), H(b))) ^ __hgeu2_mask(H(a), H(c)));
  SAME(u32, __hgt(H(a).x, H(b).y) + 2 * __hble2(H(a), H(c)));
  SAME(u32, plain(__hadd2(B(a), B(b))));
  SAME(u32, plain(__hmul2(B(a), __floats2bfloat162_rn(1.5f, -3.f))));
  SAME(u32, plain(__hmax2(B(a), B(b))) + __hlt(B(a).x, B(c).y));
  PAIR(u32, float, __high2float(H(a)) - __low2float(B(b)), __high2float(H(a)) - __low2float(B(b)));
#define CONVERTS(T, both) PAIR(T, u32, both, both)
  CONVERTS(float, plain(__floats2half2_rn(a, b)));
  CONVERTS(float, plain(__half2(__float2half_rz(a), __float2half_ru(b))));
  CONVERTS(float, plain(__floats2bfloat162_rn(a, b)));
  CONVERTS(double, plain(__half2(__double2half(a), __int2half_rn(77))));
  CONVERTS(i32, plain(__half2(__int2half_rn(a), __short2half_rd(short(b)))));
  CONVERTS(u32, __half2int_rz(H(a).y));
  CONVERTS(float, __nv_cvt_float2_to_fp8x2({a, b}, __NV_SATFINITE, __NV_E4M3));
  CONVERTS(float, __nv_cvt_float2_to_fp8x2({a, b}, __NV_SATFINITE, __NV_E5M2));
  CONVERTS(u32, plain(__half2(__nv_cvt_fp8x2_to_halfraw2(u16(a), __NV_E4M3))));
  NEAR(i32, float, 2e-3, __half2float(hexp2(__int2half_rn(a % 9)) + hsqrt(__int2half_rn(b & 15))), exp2f(a % 9) + sqrtf(b & 15));
}

// Operations that older generations lack. The text may use f32 registers a to d, halves h and i, a word w, and pairs p and q.
#define SINCE(architecture, name, text)                                                                         \
  __device__ u32 name(float a, float b, float c) {                                                              \
    u32 d = 0;                                                                                                  \
    if constexpr (kArchitecture >= architecture * 10)                                                           \
      asm("{ .reg .f32 a, b, c, d; .reg .b16 h, i; .reg .b32 w; .reg .b64 p, q; mov.f32 a, %1; mov.f32 b, %2; mov.f32 c, %3;" \
          text "; mov.b32 %0, d; }" : "=r"(d) : "f"(a), "f"(b), "f"(c));                                        \
    return d;                                                                                                   \
  }
SINCE(80, least_or_nan, "min.NaN.f32 d, a, b")
SINCE(86, least_signed, "min.xorsign.abs.f32 d, a, b")
SINCE(80, rectified, "cvt.rn.relu.f16x2.f32 w, b, a; mov.b32 d, w")
SINCE(90, to_tf32, "cvt.rz.tf32.f32 w, a; mov.b32 d, w")
SINCE(90, bf16_power, "cvt.rn.bf16.f32 h, a; ex2.approx.ftz.bf16 h, h; cvt.f32.bf16 d, h")
SINCE(75, fast_tanh, "tanh.approx.f32 d, a")
SINCE(100, paired, "mov.b64 p, {a, b}; mov.b64 q, {c, a}; fma.rn.f32x2 p, p, q, p; add.rn.f32x2 p, p, q; mov.b64 {a, b}, p; sub.rn.f32 d, a, b")
SINCE(100, mixed, "cvt.rn.f16.f32 h, a; cvt.rn.f16.f32 i, b; fma.rn.f32.f16 d, h, i, c; add.rn.f32.f16 d, i, d")
SINCE(100, least_of_three, "min.f32 d, a, b, c")
PTX(to_bytes, "{ .reg .f32 a, b; .reg .s32 x, y; cvt.rn.f32.s32 a, %1; cvt.rn.f32.s32 b, %2; cvt.rni.s32.f32 x, a; cvt.rni.s32.f32 y, b; cvt.pack.sat.s8.s32.b32 %0, x, y, %3; }")

float rounded_half(float x) { return __half2float(__float2half(x)); }

void newer() {
#define NEW(architecture, tolerance, name, host) \
  if (generation() >= architecture) NEAR(float, float, tolerance, bits<float>(name(a, b, c)), host)
  NEW(75, 1e-3, fast_tanh, tanhf(a));
  NEW(80, 0, least_or_nan, a != a || b != b ? NAN : least(a, b));
  NEW(86, 0, least_signed, copysignf(least(fabsf(a), fabsf(b)), std::signbit(a) != std::signbit(b) ? -1 : 1));
  NEW(90, 0, to_tf32, a != a ? a : bits<float>(bits<u32>(a) & ~0x1fffu));
  NEW(90, 1e-2, bf16_power, exp2f(__bfloat162float(__float2bfloat16(a))));
  NEW(100, 0, paired, (fmaf(a, c, a) + c) - (fmaf(b, a, b) + a));
  NEW(100, 0, mixed, rounded_half(b) + fmaf(rounded_half(a), rounded_half(b), c));
  NEW(100, 0, least_of_three, least(least(a, b), c));
  if (generation() >= 80) PAIR(float, u32, plain(H(rectified(a, b, c))), plain(__floats2half2_rn(a <= 0 ? 0 : a, b <= 0 ? 0 : b)));
  PAIR(i32, u32, to_bytes(a, b, c), u32(c) << 16 | u8(std::clamp(a, -128, 127)) << 8 | u8(std::clamp(b, -128, 127)));
  SAME(u32, plain(__hmax2(__hmax2(H(a), H(b)), H(c))));
  PAIR(i32, float, float(a) * float(b) * 0.5f, float(a) * float(b) * 0.5f);
}

int main() {
  newer();
  integers();
  floats();
  halves();
  return verdict();
}
