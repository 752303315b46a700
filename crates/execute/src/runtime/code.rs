//! The calls that nvcc writes: registering code and variables, and the two halves of `<<< >>>`.

use std::collections::BTreeMap;

use warpclock_base::Error;
use warpclock_base::names::demangle;

use super::{Reply, Runtime, Stop};
use crate::binary::FatBinary;
use crate::context::KernelId;
use crate::process::Call;
use crate::status::Status;

const WRAPPER_MAGIC: u32 = 0x4662_43b1;

/// A fat binary, which is loaded when it is first needed.
struct Binary {
    wrapper: u64,
    module: Option<usize>,
}

/// A kernel or a variable, as the host knows it.
#[derive(Clone)]
struct Symbol {
    binary: u64,
    name: String,
}

#[derive(Default)]
pub struct Code {
    binaries: BTreeMap<u64, Binary>,
    /// By the address of the host's stub or shadow.
    kernels: BTreeMap<u64, Symbol>,
    variables: BTreeMap<u64, Symbol>,
    /// The host's pointers to managed variables, until they are filled.
    managed: Vec<(u64, Symbol)>,
    /// The words between `<<<` and `>>>`, for each thread, the innermost last.
    configurations: BTreeMap<u64, Vec<[u64; 6]>>,
    /// What `cudaFuncSetAttribute` set.
    pub attributes: BTreeMap<(KernelId, u32), u32>,
}

impl Runtime<'_> {
    pub(super) fn compiler_call(&mut self, call: &Call) -> Reply<u64> {
        let [a, b, c, d, e, f, ..] = call.words;
        match call.name.as_str() {
            "__cudaRegisterFatBinary" => {
                let handle = self.new_handle();
                self.code.binaries.insert(handle, Binary { wrapper: a, module: None });
                return Ok(handle);
            }
            "__cudaRegisterFunction" | "__cudaRegisterVar" | "__cudaRegisterManagedVar" => {
                let symbol = Symbol { binary: a, name: self.guest.read_text(d)? };
                match call.name.as_str() {
                    "__cudaRegisterFunction" => drop(self.code.kernels.insert(b, symbol)),
                    "__cudaRegisterVar" => drop(self.code.variables.insert(b, symbol)),
                    _ => self.code.managed.push((b, symbol)),
                }
            }
            "__cudaRegisterFatBinaryEnd" | "__cudaInitModule" => {
                for (pointer, symbol) in std::mem::take(&mut self.code.managed) {
                    let (address, _) = self.locate(&symbol)?;
                    self.put(pointer, address)?;
                    self.code.variables.extend([(address, symbol.clone()), (pointer, symbol)]);
                }
                return Ok(1);
            }
            "__cudaUnregisterFatBinary" => self.print_output()?,
            "__cudaPushCallConfiguration" => {
                self.code.configurations.entry(call.thread).or_default().push([a, b, c, d, e, f]);
            }
            "__cudaPopCallConfiguration" => {
                let pushed = self.code.configurations.get_mut(&call.thread).and_then(Vec::pop);
                let words =
                    pushed.ok_or_else(|| Status::MissingConfiguration.because("no <<< >>> came first"))?;
                let bytes = bytemuck::bytes_of(&words);
                for (address, part) in [(a, 0..12), (b, 16..28), (c, 32..40), (d, 40..48)] {
                    self.put_bytes(address, &bytes[part])?;
                }
            }
            // A kernel's handle is its stub.
            "__cudaGetKernel" | "cudaGetKernel" | "cudaGetFuncBySymbol" => self.put(a, b)?,
            _ => return Err(Stop::Unknown),
        }
        Ok(0)
    }

    fn module(&mut self, binary: u64) -> Reply<usize> {
        let damaged =
            |cause: &str| Error::invalid(format!("the program's device code cannot be loaded: {cause}"));
        let &Binary { wrapper, module } =
            self.code.binaries.get(&binary).ok_or_else(|| damaged("it was not registered"))?;
        if let Some(module) = module {
            return Ok(module);
        }
        let fields = self.fields(wrapper, 16)?;
        if fields.unsigned(0) != WRAPPER_MAGIC {
            return Err(damaged("it is not in a fat binary").into());
        }
        let header = self.guest.read(fields.word(8), FatBinary::HEADER_BYTES)?;
        let length = FatBinary::length(&header).map_err(|cause| damaged(&cause))?;
        let module = self.context.load_fat(&self.guest.read(fields.word(8), length)?)?;
        self.code.binaries.insert(binary, Binary { wrapper, module: Some(module) });
        Ok(module)
    }

    /// The kernel whose stub is at `function`.
    pub(super) fn kernel(&mut self, function: u64) -> Reply<KernelId> {
        let refuse = |reason: String| Status::InvalidDeviceFunction.because(reason);
        let symbol = self
            .code
            .kernels
            .get(&function)
            .cloned()
            .ok_or_else(|| refuse(format!("{function:#x} is no kernel")))?;
        let module = self.module(symbol.binary)?;
        let missing = || refuse(format!("the device code lacks {}", demangle(&symbol.name)));
        Ok(self.context.kernel_named(module, &symbol.name).ok_or_else(missing)?)
    }

    /// The address and the size of the variable whose shadow is at `shadow`.
    pub(super) fn variable(&mut self, shadow: u64) -> Reply<(u64, u64)> {
        let unknown =
            || Status::InvalidSymbol.because("the symbol is no __device__ or __constant__ variable");
        self.locate(&self.code.variables.get(&shadow).cloned().ok_or_else(unknown)?)
    }

    fn locate(&mut self, symbol: &Symbol) -> Reply<(u64, u64)> {
        let module = self.module(symbol.binary)?;
        let module = &self.context.modules[module];
        let missing =
            || Status::InvalidSymbol.because(format!("the device code lacks {}", demangle(&symbol.name)));
        let variable = module.cubin.variables.get(&symbol.name).ok_or_else(missing)?;
        Ok((module.address(variable.place), variable.bytes))
    }
}
