//! Compiles the protobuf schema, with no need for `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let schema = protox::compile(["dynamic_trace.proto"], ["proto"])?;
    Ok(prost_build::Config::new().btree_map(["."]).compile_fds(schema)?)
}
