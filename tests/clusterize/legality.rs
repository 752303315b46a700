//! What must not be changed even when forced, beside the nearest thing that may.

use warpclock::clusterize::{KernelReport, Transformation};

use super::common::Scratch;
use super::{forced, program, rewritten};

const ALLOCATE: &str = "cudaMalloc(&in, 4 << 23); cudaMalloc(&t, 4 << 16); cudaMalloc(&out, 4 << 23);";
const COUNT: &str = "EACH atomicAdd(&t[in[i]], 1);";
const PRIVATE: &str =
    "__shared__ int s[8192]; BINS s[b] = 0; __syncthreads(); EACH atomicAdd(&s[in[i]], 1); __syncthreads();";

fn report(before: &str, body: &str, host: &str) -> KernelReport {
    let source = format!(
        "#define EACH for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
         #define BINS for (int b = threadIdx.x; b < 8192; b += blockDim.x)
         {before}
         __global__ void k(const int* in, int* t, int* out, int n) {{ {body} }}
         int main(int argc, char** argv) {{ int *in, *t, *out; {host} k<<<4096, 256>>>(in, t, out, 1 << 23); }}"
    );
    let scratch = Scratch::new();
    let mut done = rewritten(scratch.write("k.cu", source), &forced(None));
    assert_eq!(
        (&done.report.syntax_error, done.output != done.input),
        (&None, done.report.changed()),
        "{body}"
    );
    done.report.kernels.remove(0)
}

fn assert_declined(kernel: &KernelReport, cause: &str, case: &str) {
    assert!(!kernel.changed && kernel.remarks.concat().contains(cause), "{case}: {kernel:?}");
}

#[test]
fn three_programs_are_declined_even_when_forced() {
    for (name, cause) in
        [("bucket_scatter", "returns is used"), ("last_block", "fence"), ("one_arena", "may alias")]
    {
        let done = rewritten(program(name), &forced(None));
        assert_declined(&done.report.kernels[0], cause, name);
        assert_eq!(done.output, done.input);
    }
}

#[test]
fn kernels_that_could_notice_are_declined() {
    assert!(report("", COUNT, ALLOCATE).changed);
    for (before, body, cause) in [
        ("", "EACH if (atomicAdd(&t[in[i]], 1) == 0) out[i] = 1;", "returns is used"),
        (
            "__device__ int next(int* p) { return atomicAdd(p, 1); }",
            "EACH out[i] = next(t + in[i]);",
            "returns is used",
        ),
        (
            "#define PEEK(j) t[j]\n",
            "EACH { atomicAdd(&t[in[i]], 1); out[i] = PEEK(0); }",
            "without an atomic",
        ),
        ("", "int* u = t + 5; EACH { atomicAdd(&t[in[i]], 1); *u = 0; }", "without an atomic"),
        ("", "int& u = t[5]; EACH atomicAdd(&t[in[i]], u);", "without an atomic"),
        ("", "const int* p = in; EACH { atomicAdd(&t[*p], 1); p = t; }", "without an atomic"),
        ("", "EACH { atomicAdd(&t[in[i]], 1); atomicMax(&t[in[i]], 9); }", "do not commute"),
        ("", "EACH atomicInc(&t[in[i]], 255);", "order of updates"),
        ("", "EACH atomicExch(&t[in[i]], i);", "order of updates"),
        ("", "EACH atomicAdd(in[i] ? t : out, 1);", "or other memory"),
        (
            "",
            "EACH { atomicAdd(&t[in[i]], 1); atomicAdd((float*)t, 1.f); }",
            "one integer or floating-point type",
        ),
        ("", "EACH atomicAdd(&t[*(int*)(size_t)in[i]], 1);", "unknown origin"),
        ("struct S { int* p; };", "S s = {t}; EACH atomicAdd(&t[in[i]], *s.p);", "unknown origin"),
        ("", "EACH atomicAdd(&t[elsewhere(i)], 1);", "calls `elsewhere`"),
        ("", "EACH atomicAdd(&t[in[i]], ELSEWHERE);", "`ELSEWHERE`"),
        ("", "asm(\"exit;\"); EACH atomicAdd(&t[in[i]], 1);", "inline assembly"),
        ("struct S { __device__ ~S(); };", "S s; EACH atomicAdd(&t[in[i]], 1);", "type of `s`"),
        ("", "EACH { atomicAdd(&t[in[i]], 1); __syncthreads(); }", "not be reached by all threads"),
        (
            "",
            "if (threadIdx.x > 9) return; __syncthreads(); atomicAdd(t, 1);",
            "not be reached by all threads",
        ),
        (
            "",
            "int go = 1; if (threadIdx.x) go = 0; if (go) __syncthreads(); atomicAdd(t, 1);",
            "not be reached by all threads",
        ),
        (
            "",
            "for (int j = 0; j < 9; j++) { __syncthreads(); if (j == threadIdx.x) break; } atomicAdd(t, 1);",
            "not be reached",
        ),
        ("", "if (threadIdx.x > 9) return; atomicAdd(t, __shfl_sync(~0u, n, 0));", "may have returned"),
        ("", "atomicAdd(t, 1); while (atomicAdd(out, 0) < 9) {}", "may wait"),
        ("", "atomicAdd(t, 1); while (*(volatile int*)out < 9) {}", "volatile"),
        ("", "\n#ifdef DEBUG\n out[0] = t[0];\n#endif\n EACH atomicAdd(&t[in[i]], 1);", "directives"),
        ("", "cg::this_cluster().sync(); atomicAdd(t, 1);", "clusters already"),
        ("namespace a { __device__ void f(int* p) { atomicAdd(p, 1); } }", "EACH a::f(t + in[i]);", "copied"),
        (
            "__device__ void f(int* p) { atomicAdd(p, 1); }",
            "__shared__ int s; f(&s); EACH f(t + in[i]);",
            "other memory",
        ),
        ("#define stream 0\n", COUNT, "macro `stream`"),
    ] {
        assert_declined(&report(before, body, ALLOCATE), cause, body);
    }
}

#[test]
fn constants_keep_their_types() {
    for (limit, largest) in [
        ("~0u", true),
        ("-1", true),
        ("0u - 1", true),
        ("UINT_MAX", true),
        ("(1ull << 32) - 1", true),
        ("~0u >> 24", false),
        ("~0ull >> 56", false),
        ("(unsigned)-1 >> 24", false),
        ("0xffffffff << 8 >> 8", false),
    ] {
        let body = format!("EACH atomicInc(&t[in[i]], {limit});");
        assert_eq!(report("", &body, ALLOCATE).changed, largest, "{limit}");
    }
}

#[test]
fn a_call_means_the_overload_that_the_compiler_picks() {
    for (ty, argument) in [
        ("bool", "i > 0"),
        ("bool", "true"),
        ("char", "'a'"),
        ("unsigned", "1u"),
        ("size_t", "sizeof(int)"),
        ("float", "sqrtf(i)"),
        ("unsigned", "__float_as_uint(1.f)"),
    ] {
        let functions = format!(
            "__device__ int f(int* p, {ty} v) {{ return *p; }} __device__ int f(int* p, int v) {{ return v; }}"
        );
        let call =
            |argument| report(&functions, &format!("EACH atomicAdd(&t[in[i]], f(t, {argument}));"), ALLOCATE);
        assert_declined(&call(argument), "without an atomic", argument);
        assert!(call("i + 1").changed, "{ty}");
    }
}

#[test]
fn code_that_hides_in_an_expression_is_seen() {
    let block = "__device__ int block() { return blockIdx.x; }";
    for (before, value, cause) in [
        ("__device__ int saturate(int v) { return v + block(); }", "saturate(i)", "calls `saturate`"),
        (
            "__device__ int sum; __device__ int saturate(int v) { return sum; }",
            "saturate(i)",
            "calls `saturate`",
        ),
        ("__device__ int operator+(int2 a, int b) { return block(); }", "make_int2(1, 2) + 1", "operator"),
        ("__device__ int f(int b = blockIdx.x) { return b; }", "f()", "default argument"),
        ("struct Here { int at; __device__ Here() { at = block(); } };", "Here().at", "constructor"),
        (
            "namespace a { __device__ int f(int v) { return v; } } __device__ int f(long v) { return block(); }",
            "f(i)",
            "calls `f`",
        ),
        ("", "in[0, t[0]]", "subscript"),
    ] {
        let body = format!("EACH atomicAdd(&t[in[i]], {value});");
        assert_declined(&report(&format!("{block} {before}"), &body, ALLOCATE), cause, value);
    }
    let late = "int a = 0, b = 0; const int& r = n ? a : b; a = blockIdx.x; EACH atomicAdd(&t[in[i]], r);";
    assert_declined(&report("", late, ALLOCATE), "unknown origin", late);
}

#[test]
fn an_operator_may_only_compute() {
    let body = "EACH atomicAdd(&t[in[i]], make_int2(i, 2) + 1);";
    let operator = |before: &str, rest: &str| format!("{before} __device__ int operator+{rest}");
    for (before, rest) in [
        ("", "(int2 a, int b) { return a.x + max(a.y, b); }"),
        ("__device__ int operator+(const int2&, int);", "(const int2& a, int b) { return a.x * b; }"),
        ("__constant__ int w[4];", "(int2 a, int b) { return w[b]; }"),
        (
            "__device__ void operator+=(int2& a, int2 b) { a.x += b.x; }",
            "(int2 a, int b) { a += a; return a.x; }",
        ),
    ] {
        assert!(report(&operator(before, rest), body, ALLOCATE).changed, "{rest}");
    }
    for (before, rest) in [
        ("__device__ int table[64];", "(int2 a, int b) { return table[b]; }"),
        ("__managed__ int sum;", "(int2 a, int b) { return sum; }"),
        ("__device__ int sum; __device__ int get() { return sum; }", "(int2 a, int b) { return get(); }"),
        ("__constant__ int* p;", "(int2 a, int b) { return *p + p[1]; }"),
        ("__device__ int sum; struct G { int v = sum; };", "(int2 a, int b) { G g; return g.v; }"),
        ("", "(int2 a, int b) { static int calls; return calls++; }"),
        ("", "(int2 a, int& b) { return b++; }"),
        ("", "(int2 a, int b) { return elsewhere(b); }"),
        ("", "(int2 a, int b);"),
    ] {
        assert_declined(&report(&operator(before, rest), body, ALLOCATE), "operator", rest);
        assert!(report(&operator(before, rest), COUNT, ALLOCATE).changed, "{rest}");
    }
    let on_enumerations = operator("enum E { ONE };", "(E a, int b) { return 2 * b; }");
    assert_declined(&report(&on_enumerations, "EACH atomicAdd(&t[ONE + i], 1);", ALLOCATE), "operator", "");
    let converts = "__device__ int sum; struct G { __device__ operator int() { return sum; } };
        __device__ G get() { return {}; }";
    assert_declined(&report(converts, "EACH atomicAdd(&t[in[i]], get());", ALLOCATE), "returns a type", "");
}

#[test]
fn a_qualified_name_is_not_the_global_of_its_last_name() {
    let add = |value| format!("EACH atomicAdd(&t[in[i]], {value});");
    for (before, value) in [
        ("namespace a { const int c = 1; }", "a::c"),
        ("const int c = 1;", "::c + std::abs(i)"),
        ("enum class E { c = 1 };", "(int)E::c"),
        ("struct S { enum { c = 1 }; };", "S::c"),
    ] {
        assert!(report(before, &add(value), ALLOCATE).changed, "{value}");
    }
    for (before, value, cause) in [
        ("const int c = 0; struct S { static const int c = 1; };", "S::c", "`S::c`"),
        ("const int c = 0;", "elsewhere::c", "`elsewhere::c`"),
        ("namespace a { const int c = 0; }", "::c", "`::c`"),
        ("struct S { static const int warpSize = 1; };", "S::warpSize", "`S::warpSize`"),
        (
            "__device__ int f(int v) { return v; } struct S { static __device__ int f(int); };",
            "S::f(i)",
            "`f`",
        ),
        ("__device__ int f(int v) { return v; } __device__ int f(int*);", "f(t)", "`f`"),
        ("", "S::abs(i)", "`abs`"),
    ] {
        assert_declined(&report(before, &add(value), ALLOCATE), cause, value);
    }
    let twins = "int* p; struct S { static int* p; static void set(int* q) { p = q; } };";
    let host = format!("{ALLOCATE} cudaMalloc(&p, 4 << 23); in = S::p;");
    assert_declined(&report(twins, COUNT, &host), "may alias", &host);
    for launch in ["S::", "auto k = elsewhere;"] {
        assert_declined(&report("", COUNT, &format!("{ALLOCATE} {launch}")), "something else", launch);
    }
}

#[test]
fn a_pointer_that_unseen_code_may_assign_is_not_followed() {
    let declarations = "typedef void*& Slot; void f(void*&); void cudaRepoint(int*&);";
    for host in ["elsewhere((void*)in);", "cudaMalloc(&(void*&)in, 4 << 23);", "cudaFree((void*)out);"] {
        assert!(report(declarations, COUNT, &format!("{ALLOCATE} {host}")).changed, "{host}");
    }
    for host in [
        "f((void*&)in);",
        "f(reinterpret_cast<void*&>(in));",
        "f((Slot)in);",
        "f(*(void**)&in);",
        "elsewhere((size_t&)in);",
        "elsewhere(argc ? in : out);",
        "elsewhere((argc, in));",
        "elsewhere(++in);",
        "int*& either = argc ? in : out; either = t;",
        "using Pointer = int*&; Pointer same = in; same = t;",
        "size_t bits = (size_t)in; elsewhere(bits); in = (int*)bits;",
        "cudaRepoint(in);",
        "memoize(in);",
    ] {
        assert_declined(&report(declarations, COUNT, &format!("{ALLOCATE} {host}")), "may alias", host);
    }
}

#[test]
fn an_extent_may_mention_a_member_of_its_own_name() {
    let structures = "struct A { int a[4]; } x; struct B { int a[sizeof(x.a)]; };";
    assert_declined(
        &report(structures, "EACH atomicAdd(&t[in[i]], x.a[0]);", ALLOCATE),
        "unknown origin",
        "",
    );
}

#[test]
fn a_static_pointer_is_the_same_in_every_call() {
    let helpers = "int* kept() { static int* p; if (!p) cudaMalloc(&p, 4 << 16); return p; }
        int* first(int* p) { static int* seen = p; return seen; }
        int* global; void set(int* p) { extern int* global; global = p; }";
    assert!(report(helpers, COUNT, "cudaMalloc(&in, 4 << 23); t = kept();").changed);
    for host in [
        "in = kept(); t = kept();",
        "cudaMalloc(&out, 4); t = kept(); if (argc) first(out); in = first(t);",
        "cudaMalloc(&global, 4); t = kept(); set(t); in = global;",
    ] {
        assert_declined(&report(helpers, COUNT, host), "may alias", host);
    }
}

#[test]
fn pointers_that_may_meet_are_declined() {
    let helpers =
        "void make(int*& p) { cudaMalloc(&p, 4 << 16); } void copy(int** to, int* from) { *to = from; }";
    for apart in
        ["make(in); make(t);", "int* base; make(base); in = base + 4; make(t); cudaFree(t); t = nullptr;"]
    {
        assert!(report(helpers, COUNT, apart).changed, "{apart}");
    }
    for host in [
        "in = t;",
        "if (argc > 1) in = t + 9;",
        "int* other = t; for (int r = 0; r < 2; r++) std::swap(in, other);",
        "copy(&in, t);",
        "int*& other = in; other = t;",
        "int** slot = argc ? &in : &out; *slot = t;",
        "int** slots[] = {&in}; *slots[0] = t;",
        "auto reuse = [&] { in = t; };",
        "auto reuse = [](int*& p, int* q) { p = q; }; reuse(in, t + 1);",
        "elsewhere(in);",
        "in = elsewhere();",
        "int* other = t; memcpy(&in, &other, 8);",
        "(argc ? in : out) = t;",
    ] {
        assert_declined(&report(helpers, COUNT, &format!("{ALLOCATE} {host}")), "may alias", host);
    }
    let unknown = "cudaMalloc(&in, 4 << 23); cudaMalloc(&t, atoi(argv[1]));";
    assert_declined(&report("", COUNT, unknown), "size of `t` cannot be established", unknown);
}

#[test]
fn partial_results_are_merged_only_if_all_blocks_send_them_alike() {
    // With the size of `t` unknown, merging is the only rewrite left.
    let host = "cudaMalloc(&in, 4 << 23); cudaMalloc(&t, atoi(argv[1])); cudaMalloc(&out, 4);";
    for (flush, merged, shrunk) in [
        ("BINS atomicAdd(&t[b], s[b]);", true, true),
        ("BINS if (s[b]) atomicAdd(t + b, s[b]);", true, true),
        ("BINS { int c = s[b]; if (c != 0) { atomicAdd(&t[b], c); } }", true, true),
        ("BINS if (s[b] > 0) atomicAdd(&t[b], s[b]);", true, true),
        ("BINS atomicMax(&t[b], s[b]);", true, false),
        ("BINS s[b] *= s[b]; __syncthreads(); BINS atomicAdd(&t[b], s[b]);", true, false),
        ("BINS s[b] += 1; __syncthreads(); BINS atomicAdd(&t[b], s[b]);", true, false),
        ("BINS atomicAdd(&t[b], s[b]); out[blockIdx.x] = 1;", true, false),
        ("BINS atomicAdd(&t[b], s[b]); atomicAdd(&t[n], 1);", true, false),
        ("BINS atomicAdd(&t[b + blockIdx.x], s[b]);", false, false),
        ("BINS atomicAdd(&t[b], s[b ^ blockIdx.x % 2]);", false, false),
        ("BINS if (s[b] > 5) atomicAdd(&t[b], s[b]);", false, false),
        ("BINS if (s[b ^ 1]) atomicAdd(&t[b], s[b]);", false, false),
        ("if (s['a']) atomicAdd(&t[n], s['a']);", true, true),
        ("if (s['a']) atomicAdd(&t[n], s['b']);", false, false),
        ("if (blockIdx.x % 3) BINS atomicAdd(&t[b], s[b]);", false, false),
        ("if (blockIdx.x > 99) return; BINS atomicAdd(&t[b], s[b]);", false, false),
        ("BINS { atomicAdd(&t[b], s[b]); s[b] = 0; }", false, false),
        ("BINS { int c = s[b]; c++; atomicAdd(&t[b], c); }", false, false),
        ("BINS { int c = s[b]; b++; atomicAdd(&t[b], c); }", false, false),
        ("BINS atomicAdd(&t[s[b]], s[b]);", false, false),
    ] {
        let kernel = report("", &format!("{PRIVATE} {flush}"), host);
        let found = kernel.rewrite.as_ref().map(|rewrite| (rewrite.transformation, rewrite.shrinks_grid));
        assert_eq!(found, merged.then_some((Transformation::MergePartials, shrunk)), "{flush}: {kernel:?}");
    }
}

#[test]
fn a_grid_is_shrunk_only_if_no_item_can_tell() {
    let start = "int i = threadIdx.x + blockDim.x * blockIdx.x";
    for (body, shrunk) in [
        (COUNT.to_owned(), true),
        (
            format!("{start}; while (i < n) {{ atomicAdd(&t[in[i]], 1); i = i + blockDim.x * gridDim.x; }}"),
            true,
        ),
        ("EACH { out[i] = i; atomicAdd(&t[in[i]], threadIdx.x); }".into(), true),
        ("int sum = 0; EACH sum += abs(in[i]); atomicAdd(t, sum);".into(), true),
        ("int sum = 0; EACH sum += sinf(in[i]); atomicAdd(t, sum);".into(), false),
        ("EACH atomicAdd(&t[in[i]], blockIdx.x);".into(), false),
        ("EACH atomicAdd(&t[in[i]], gridDim.x);".into(), false),
        ("int last = 0; EACH { atomicAdd(&t[in[i] ^ last], 1); last = in[i]; }".into(), false),
        ("int last[1] = {}; EACH { atomicAdd(&t[in[i] ^ last[0]], 1); last[0] = in[i]; }".into(), false),
        ("EACH { if (in[i] < 0) break; atomicAdd(&t[in[i]], 1); }".into(), false),
        ("EACH { if (in[i] < 0) return; atomicAdd(&t[in[i]], 1); }".into(), false),
        (format!("{COUNT} atomicAdd(t, 1);"), false),
        (format!("for ({start}; i < n; i += 1 << 20) atomicAdd(&t[in[i]], 1);"), false),
        (format!("for ({start} * 2; i < n; i += blockDim.x * gridDim.x) atomicAdd(&t[in[i]], 1);"), false),
    ] {
        assert_eq!(report("", &body, ALLOCATE).rewrite.unwrap().shrinks_grid, shrunk, "{body}");
    }
}

#[test]
fn a_tile_is_shared_only_if_it_is_the_same_in_every_block() {
    for (load, shared) in [
        ("BINS s[b] = in[b];", true),
        ("BINS s[b] = in[b + blockIdx.x];", false),
        ("BINS if (b > blockIdx.x) s[b] = in[b];", false),
        ("BINS s[b] = out[b];", false),
        ("BINS s[b] += in[b];", false),
        ("BINS { s[b] = in[b]; s[b ^ 1] = blockIdx.x; }", false),
        ("if (blockIdx.x > 9) return; BINS s[b] = in[b];", false),
    ] {
        let body = format!("__shared__ int s[8192]; {load} __syncthreads(); out[blockIdx.x] = s[n % 8192];");
        assert_eq!(report("", &body, ALLOCATE).changed, shared, "{load}");
    }
}

#[test]
fn pointers_are_followed_through_objects() {
    let classes = "struct Pair { int *keys, *counts; };
        template <class T> class Buffer {
          T* memory = nullptr; size_t count;
         public:
          explicit Buffer(size_t count) : count(count) { cudaMalloc(&memory, count * sizeof(T)); }
          ~Buffer() { cudaFree(memory); }
          T* get() const { return memory; }
          void point(T* elsewhere) { memory = elsewhere; }
          void again(T* elsewhere) { point(elsewhere); }
          void self(T* elsewhere) { this->memory = elsewhere; }
        };";
    let buffers = "Buffer<int> a(1 << 23), b(1 << 16);";
    let pair = "Pair p; cudaMalloc(&p.keys, 4 << 23); cudaMalloc(&p.counts, 4 << 16);";
    let vectors = "thrust::device_vector<int> a(1 << 23), b(1 << 16);";
    for (host, apart) in [
        (format!("{pair} in = p.keys; t = p.counts;"), true),
        (format!("{pair} p.keys = p.counts; in = p.keys; t = p.counts;"), false),
        (format!("{pair} elsewhere(p); in = p.keys; t = p.counts;"), false),
        (format!("{pair} Pair q = p, r{{p}}; in = q.counts; t = r.counts;"), false),
        (format!("{pair} Pair q{{p.counts, p.counts}}; in = q.keys; t = q.counts;"), false),
        (format!("{buffers} in = a.get(); t = b.get();"), true),
        (format!("{buffers} a.point(b.get()); in = a.get(); t = b.get();"), false),
        (format!("{buffers} a.again(b.get()); in = a.get(); t = b.get();"), false),
        (format!("{buffers} a.self(b.get()); in = a.get(); t = b.get();"), false),
        (format!("{buffers} a = b; in = a.get(); t = b.get();"), false),
        (format!("{buffers} Buffer<int> c(b), d(b); in = c.get(); t = d.get();"), false),
        (format!("{vectors} in = raw_pointer_cast(a.data()); t = raw_pointer_cast(b.data());"), true),
    ] {
        assert_eq!(report(classes, COUNT, &host).changed, apart, "{host}");
    }
}
