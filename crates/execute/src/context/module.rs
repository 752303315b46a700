//! Loaded cubins: their data in the device's memory, and their kernels, decoded when first launched.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpclock_base::names::short;
use warpclock_base::{Error, Progress, Result};

use super::{Context, Kind};
use crate::binary::{Cubin, FatBinary, Form, Image, KernelInfo, Place, Target};
use crate::device::{Device, Function};
use crate::status::Failure;
use crate::toolkit;

/// The first architecture whose cubins count the system's shared memory with the kernel's own.
const FIRST_WITH_RESERVED: u32 = 90;
const RESERVED_BYTES: u32 = 1024;
/// The width of a kernel's name in a message.
const NAME_WIDTH: usize = 80;

/// A kernel of a loaded cubin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct KernelId {
    pub(crate) module: usize,
    pub(crate) index: usize,
}

/// The disassembler is slow to start, so a cubin up to this size goes through it once, and not kernel by kernel.
const WHOLE_LISTING_BYTES: usize = 16 << 20;

pub struct Module {
    pub cubin: Cubin,
    file: Vec<u8>,
    /// Where each section of data lies.
    addresses: BTreeMap<usize, u64>,
    /// The disassembly of all its code, once that has been made.
    listing: Option<Arc<str>>,
    decoded: BTreeMap<usize, Arc<Function>>,
}

impl Module {
    pub fn address(&self, place: Place) -> u64 {
        self.addresses[&place.section].wrapping_add(place.offset)
    }

    /// The address and the size of a section.
    pub fn extent(&self, section: usize) -> (u64, u64) {
        (self.addresses[&section], self.cubin.sections[&section].bytes)
    }

    /// The address and the size of each variable whose name is not the compiler's making.
    pub fn variables(&self) -> impl Iterator<Item = (u64, u64)> {
        let named = self.cubin.variables.iter().filter(|(name, _)| !name.starts_with(['$', '_']));
        named.map(|(_, variable)| (self.address(variable.place), variable.bytes))
    }

    /// A kernel's own shared memory, as CUDA reports it.
    pub fn shared_bytes(&self, kernel: usize) -> u32 {
        let reserved = if self.cubin.architecture >= FIRST_WITH_RESERVED { RESERVED_BYTES } else { 0 };
        self.cubin.kernels[kernel].shared_bytes.saturating_sub(reserved)
    }

    pub fn function(
        &mut self,
        kernel: usize,
        device: &mut Device,
        progress: &Progress,
    ) -> Result<Arc<Function>> {
        if let Some(function) = self.decoded.get(&kernel) {
            return Ok(function.clone());
        }
        let info = &self.cubin.kernels[kernel];
        let refuse =
            |cause: &str| Error::invalid(format!("kernel {}: {cause}", short(&info.name, NAME_WIDTH)));
        if self.cubin.has_unknown_relocations {
            return Err(refuse(
                "its relocatable device code is not supported; build without -rdc=true, -dc and -G",
            ));
        }
        let whole = self.file.len() <= WHOLE_LISTING_BYTES || info.is_relocatable;
        let listing = match &self.listing {
            Some(listing) => listing.clone(),
            None => {
                let folder = toolkit::scratch()?;
                let path = toolkit::write(folder.path().join("code.cubin"), &self.file)?;
                toolkit::disassemble(&path, (!whole).then_some(info.symbol), progress)?.into()
            }
        };
        let mut symbols = |name: &str| match self.cubin.variables.get(name) {
            Some(variable) => self.address(variable.place),
            None => device.external(name),
        };
        let function =
            Arc::new(Function::decode(&listing, &info.name, &mut symbols).map_err(|cause| refuse(&cause))?);
        if whole {
            self.listing = Some(listing);
        }
        self.decoded.insert(kernel, function.clone());
        Ok(function)
    }
}

impl Context {
    /// Loads a cubin, and gives its kernel that has this mangled name.
    pub fn load_kernel(&mut self, cubin: Vec<u8>, name: &str) -> Result<KernelId> {
        let module = self.load(cubin)?;
        self.kernel_named(module, name)
            .ok_or_else(|| Error::invalid(format!("the cubin has no kernel {name}")))
    }

    /// What the cubin says of a kernel.
    pub fn kernel_info(&self, kernel: KernelId) -> &KernelInfo {
        &self.modules[kernel.module].cubin.kernels[kernel.index]
    }

    /// A kernel's name, for a message.
    pub(crate) fn kernel_name(&self, kernel: KernelId) -> String {
        short(&self.kernel_info(kernel).name, NAME_WIDTH)
    }

    pub(crate) fn kernel_named(&self, module: usize, name: &str) -> Option<KernelId> {
        let index = self.modules[module].cubin.kernels.iter().position(|kernel| kernel.name == name)?;
        Some(KernelId { module, index })
    }

    /// Loads the code of a fat binary that suits the GPU.
    pub(crate) fn load_fat(&mut self, bytes: &[u8]) -> Result<usize> {
        let fat = FatBinary::parse(bytes).map_err(Error::invalid)?;
        let (architecture, gpu) = (self.gpu.architecture, &self.gpu.name);
        let image = fat.choose(architecture).ok_or_else(|| {
            let present = Vec::from_iter(fat.images.iter().map(Image::target)).join(", ");
            Error::invalid(format!(
                "the program has code for {present}, and none that runs on {gpu}: build it with \
                 -arch=sm_{architecture}, or choose another --gpu"
            ))
        })?;
        let content = image.content().map_err(Error::invalid)?;
        if image.form == Form::Cubin {
            return self.load(content);
        }
        let target = format!("sm_{architecture}{}", if image.is_specific() { "a" } else { "" });
        let note = format!(
            "the program has no machine code for {gpu}, so its PTX was compiled for {target}, as a driver would"
        );
        self.recording.note(note);
        self.load(toolkit::assemble(&content, &target, &self.options.progress)?)
    }

    fn load(&mut self, file: Vec<u8>) -> Result<usize> {
        let cubin = Cubin::parse(&file).map_err(Error::invalid)?;
        let mut addresses = BTreeMap::new();
        for (&index, section) in &cubin.sections {
            let is_managed = cubin.variables.values().any(|it| it.is_managed && it.place.section == index);
            addresses.insert(
                index,
                self.allocate(section.bytes, if is_managed { Kind::Managed } else { Kind::Device })?,
            );
        }
        self.modules.push(Module { cubin, file, addresses, listing: None, decoded: BTreeMap::new() });
        self.initialise(self.modules.len() - 1)?;
        Ok(self.modules.len() - 1)
    }

    /// Gives a module's data its first values.
    pub(crate) fn initialise(&mut self, module: usize) -> std::result::Result<(), Failure> {
        let module = &self.modules[module];
        for (index, section) in &module.cubin.sections {
            let content = &module.file[section.content.clone()];
            self.allocator.bytes(module.addresses[index], content.len() as u64)?.copy_from_slice(content);
        }
        for relocation in &module.cubin.relocations {
            let address = match &relocation.target {
                Target::Data(place) => module.address(*place),
                Target::External(name) => self.device.external(name),
            };
            self.allocator.bytes(module.address(relocation.slot), 8)?.copy_from_slice(&address.to_le_bytes());
        }
        Ok(())
    }

    /// Puts every module's variables back as they were loaded.
    pub(crate) fn reload(&mut self) -> std::result::Result<(), Failure> {
        for index in 0..self.modules.len() {
            let module = &self.modules[index];
            for (address, bytes) in module.addresses.keys().map(|&section| module.extent(section)) {
                self.allocator.bytes(address, bytes)?.fill(0);
            }
            self.initialise(index)?;
        }
        Ok(())
    }
}
