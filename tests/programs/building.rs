//! From source or an executable to a run: the toolkit, its flags, and `.cu` files in the other commands.

use std::fs;

use warpclock::execute::{Argument, Context, Failure, Options, Shape, Status, Tool};
use warpclock::gpu::Gpu;

use super::common::{Scratch, assert_contains, checkout};
use super::{launches, nvcc};

const SMALL: &str = r#"
#include <cstdio>
#include <cstdlib>
extern "C" __global__ void scale(float* data, float by) { data[blockIdx.x * 32 + threadIdx.x] *= by; }
int main(int count, char** words) {
  float* data;
  const int blocks = count > 1 ? atoi(words[1]) : 1;
  cudaMalloc(&data, 128 * blocks);
  scale<<<blocks, 32>>>(data, 2);
  puts("ran");
  return blocks > 9;
}"#;

#[test]
#[ignore = "needs nvcc"]
fn the_first_example_loses_its_bank_conflicts() {
    let scratch = Scratch::new();
    let source = fs::read_to_string(checkout("examples/transpose.cu")).unwrap();
    let [before, after] = [source.clone(), source.replace("tile[32][32]", "tile[32][33]")].map(|source| {
        scratch.write("transpose.cu", source);
        scratch.json("run transpose.cu")["cycles"].as_f64().unwrap()
    });
    assert!(before > 1.3 * after, "{before} and {after}");
}

#[test]
#[ignore = "needs nvcc"]
fn further_files_and_flags_reach_the_compiler() {
    let scratch = Scratch::new();
    scratch.write("my headers/size.h", "constexpr int SIZE = BLOCKS;");
    scratch.write("main.cu", "void work(); int main() { work(); return cudaDeviceSynchronize(); }");
    scratch.write("work.cu", "#include <size.h>\n__global__ void k() {} void work() { k<<<SIZE, 1>>>(); }");
    scratch.refuses("trace -o t.wct main.cu", &["main.cu", "undefined reference", "--nvcc"]);
    scratch.ok("trace -o t.wct main.cu --nvcc work.cu --nvcc '-Imy headers' --nvcc=-DBLOCKS=3 --nvcc=-default-stream=per-thread");
    assert_eq!(launches(&scratch)[0]["grid"][0], 3);
}

#[test]
#[ignore = "needs nvcc"]
fn the_other_commands_take_source() {
    let scratch = Scratch::new();
    scratch.write("app.cu", SMALL);
    let (_, said) = scratch.run("run app.cu --gpu a100 --json a.json -- 5", 0);
    assert_contains(&said, &["ran"]);
    let first: serde_json::Value = serde_json::from_str(&scratch.read("a.json")).unwrap();
    assert_eq!((&first["origin"]["trace"], &first["kernels"][0]["grid"][0]), (&"app.cu".into(), &5.into()));
    assert_eq!(scratch.json("run app.cu --like a.json")["kernels"], first["kernels"]);
    scratch.refuses("cache app.cu -- 10", &["app.cu", "the program failed"]);
    let (table, said) = scratch.run("sweep app.cu --vary sm.count=1,2,3", 0);
    assert_contains(&table, &["app.cu"]);
    assert_contains(&said, &["app.cu is traced once, on h100-sxm"]);
    assert_eq!(said.matches("ran\n").count(), 1);
}

#[test]
#[ignore = "needs nvcc"]
fn programs_that_cannot_be_followed_are_refused() {
    let scratch = Scratch::new();
    let source = scratch.write("app.cu", SMALL);
    nvcc(&source, "-arch=sm_90", &scratch.path("static"));
    scratch.refuses("trace -o t.wct static", &["linked statically", "-cudart shared"]);
    nvcc(&source, "-cudart shared -gencode arch=compute_90,code=sm_90", &scratch.path("hopper"));
    scratch.refuses("trace --gpu a100 -o t.wct hopper", &["has code for sm_90", "-arch=sm_80"]);
    scratch.write(
        "blas.cu",
        r#"extern "C" int cublasCreate_v2(void**); int main() { return cublasCreate_v2(0); }"#,
    );
    scratch.refuses("trace -o t.wct blas.cu", &["cublasCreate_v2", "cuBLAS is a closed library"]);
    scratch.write("wrong.cu", "\nint main() { return missing; }");
    scratch.refuses("run wrong.cu", &["wrong.cu(2)", "missing"]);
}

#[test]
#[ignore = "needs nvcc"]
fn the_toolkit_is_found_where_users_have_it() {
    let (scratch, compiler) = (Scratch::new(), Tool::Compiler.find().unwrap().canonicalize().unwrap());
    let home = compiler.parent().unwrap().parent().unwrap();
    fs::create_dir_all(scratch.path("packages/nvidia")).unwrap();
    std::os::unix::fs::symlink(home, scratch.path("packages/nvidia/cu13")).unwrap();
    scratch.write("app.cu", "#error the compiler ran");
    let folders = std::env::var_os("PATH").unwrap();
    let path = std::env::split_paths(&folders).filter(|folder| !folder.join("nvcc").exists());
    let path = std::env::join_paths(Vec::from_iter(path)).unwrap();
    let said = |variable: &str, value: &std::path::Path| {
        let mut command = scratch.command("trace -o t.wct app.cu");
        command
            .env_remove("NVCC")
            .env_remove("CUDA_HOME")
            .env("PATH", &path)
            .env("XDG_DATA_HOME", scratch.path(""));
        String::from_utf8(command.env(variable, value).output().unwrap().stderr).unwrap()
    };
    assert_contains(&said("CUDA_HOME", home), &["the compiler ran"]);
    assert_contains(&said("PYTHONPATH", &scratch.path("packages")), &["the compiler ran"]);
    if !std::path::Path::new("/usr/local/cuda").exists() {
        assert_contains(
            &said("PATH", &scratch.path("")),
            &["nvcc is not on the PATH", "python3 -m pip install", "nvidia-cuda-nvdisasm"],
        );
    }
}

#[test]
#[ignore = "needs nvcc"]
fn the_library_launches_a_cubin_on_host_buffers() {
    let scratch = Scratch::new();
    nvcc(&scratch.write("app.cu", SMALL), "-cubin -arch=sm_90", &scratch.path("app.cubin"));
    let gpu = Gpu::preset("h100-sxm").unwrap();
    let mut context = Context::new(&gpu, Some(&scratch.path("t.wct")), Options::default()).unwrap();
    let kernel = context.load_kernel(fs::read(scratch.path("app.cubin")).unwrap(), "scale").unwrap();
    let mut data = 1.5_f32.to_le_bytes().repeat(64);
    let mut launch = |blocks| {
        let arguments = &mut [Argument::Buffer(&mut data), Argument::Value(&[0, 0, 0x40, 0x40])];
        context.launch_with(kernel, &Shape::new([blocks, 1, 1], [32, 1, 1]), arguments)
    };
    launch(2).unwrap();
    assert!(matches!(launch(3), Err(Failure::Faulted(Status::IllegalAddress, _))));
    assert_eq!(data, 4.5_f32.to_le_bytes().repeat(64));
    assert_eq!((context.finish().unwrap().0.recorded, launches(&scratch).len()), (1, 1));
}

#[test]
#[ignore = "needs nvcc"]
fn a_damaged_cubin_is_read_or_refused() {
    let scratch = Scratch::new();
    let source = format!("{SMALL} __managed__ int shared; __device__ int first, *second = &first;");
    nvcc(&scratch.write("app.cu", source), "-cubin -arch=sm_80", &scratch.path("app.cubin"));
    let (cubin, gpu) = (fs::read(scratch.path("app.cubin")).unwrap(), Gpu::preset("a100").unwrap());
    let mut context = Context::new(&gpu, None, Options::default()).unwrap();
    let loads = (0..cubin.len()).map(|at| {
        let mut damaged = cubin.clone();
        damaged[at] ^= [0xff, 0x01, 0x80][at % 3];
        context.load_kernel(damaged, "scale").is_ok()
    });
    let loaded = loads.filter(|&is_loaded| is_loaded).count();
    assert!(0 < loaded && loaded < cubin.len());
}
